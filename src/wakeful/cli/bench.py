"""Shows what `wakeful bench` measured."""

import json
from dataclasses import asdict

from wakeful.bench import Report
from wakeful.cli.outputs import print_text


def show(model: str, report: Report, as_json: bool) -> None:
    if as_json:
        print_text(json.dumps({"model": model, **asdict(report)}, indent=2) + "\n")
        return
    rates = report.rates
    lines = [
        f"{model} in {report.precision} on the CPU ({report.tier}), {report.threads} threads",
        f"Measured rates: int8 {rates['int8_operations'] / 1e9:.0f} GOP/s, "
        f"f32 {rates['f32_operations'] / 1e9:.0f} GFLOP/s, "
        f"memory {rates['bytes_read'] / 1e9:.1f} GB/s",
        "",
        f"{'Stage':<16}{'Measured':>10}{'Of total':>10}{'Limit':>10}{'Of limit':>10}",
    ]
    for stage in report.stages:
        line = f"{stage.name:<16}{stage.seconds:>8.3f} s{stage.seconds / report.seconds:>10.0%}"
        if stage.limit_seconds and stage.share_of_limit:
            line += f"{stage.limit_seconds:>8.3f} s{stage.share_of_limit:>10.0%}"
        lines.append(line)
    energy = "not measured: this system's energy counters cannot be read"
    lines += [
        "",
        f"{report.audio_seconds:.0f} s of audio in {report.seconds:.2f} s: "
        f"{report.audio_seconds / report.seconds:.1f} times real time.",
        "Limits are modelled from the measured rates. Media decoding overlaps the other stages.",
        f"Energy: {energy if report.joules is None else f'{report.joules:.1f} J, all processors'}.",
    ]
    print_text("\n".join(lines) + "\n")
