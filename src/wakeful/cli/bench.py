"""`wakeful bench`."""

import json
from dataclasses import asdict

from wakeful.api.loader import Loader
from wakeful.api.plans import find_model
from wakeful.bench import language as language_bench
from wakeful.bench import speech as speech_bench
from wakeful.bench.profile import Report
from wakeful.cli.commands import BenchCommand
from wakeful.cli.outputs import print_text
from wakeful.errors import OptionError
from wakeful.loading import Placement
from wakeful.recognizers import registry
from wakeful.recognizers.options import parse_options


def run(command: BenchCommand) -> None:
    model, recording = command.model, command.recording
    placement = Placement("cpu", precision=command.precision, threads=command.threads)
    if recording and str(recording) in registry.short_names() and not recording.is_file():
        if model not in (BenchCommand.model, str(recording)):
            raise OptionError(f"give one model, not both {recording} and {model}")
        model, recording = str(recording), None
    _, family = find_model(model)
    if family:
        options = parse_options({"language": command.language, "beam_size": command.beam_size})
        transcriber = Loader().speech(model, placement, batch_size=command.batch_size)
        report = speech_bench.measure(transcriber, recording, options)
    elif any(
        given is not None
        for given in (recording, command.batch_size, command.language, command.beam_size)
    ):
        raise OptionError("a language model takes no recording, language, batch size or beam size")
    else:
        report = language_bench.measure(Loader().chat(model, placement))
    fields = {"model": model, **asdict(report)}
    fields |= fields.pop("results")
    print_text(json.dumps(fields, indent=2) + "\n" if command.as_json else _table(model, report))


def _summary(report: Report) -> str:
    results = report.results
    if (audio := results.get("audio_seconds")) is None:
        return (
            "Prefill of {prompt_tokens} tokens: {prefill_rate:,.0f} tokens/s. "
            "Decoding {generated_tokens} after them: {decode_rate:,.1f} tokens/s."
        ).format(**results)
    return (
        f"{audio:.0f} s of audio in {report.seconds:.2f} s: {audio / report.seconds:.1f} times "
        "real time. Media decoding and voice activity overlap the other stages."
    )


def _table(model: str, report: Report) -> str:
    rates = report.rates
    lines = [
        f"{model} in {report.precision} on the CPU ({report.tier}), {report.threads} threads",
        f"Measured rates: int8 {rates['int8_operations'] / 1e9:.0f} GOP/s, "
        f"f32 {rates['f32_operations'] / 1e9:.0f} GFLOP/s, "
        f"memory {rates['bytes_read'] / 1e9:.1f} GB/s",
        "",
        f"{'Stage':<18}{'Measured':>10}{'Of total':>10}{'Limit':>10}{'Of limit':>10}",
    ]
    for stage in report.stages:
        line = f"{stage.name:<18}{stage.seconds:>8.3f} s{stage.seconds / report.seconds:>10.0%}"
        if stage.limit_seconds and stage.share_of_limit:
            line += f"{stage.limit_seconds:>8.3f} s{stage.share_of_limit:>10.0%}"
        lines.append(line)
    energy = "not measured: this system's energy counters cannot be read"
    lines += [
        "",
        _summary(report),
        "Limits are modelled from the measured rates.",
        f"Energy: {energy if report.joules is None else f'{report.joules:.1f} J, all processors'}.",
    ]
    return "\n".join(lines) + "\n"
