"""`wakeful devices --check`."""

import json
import textwrap
from dataclasses import asdict
from pathlib import Path

import wakeful
from wakeful.backends.xdna import system
from wakeful.backends.xdna_check import CheckResult, ChipCheck
from wakeful.cli.outputs import print_text
from wakeful.errors import DeviceError
from wakeful.files import atomic_write


def report_text(facts: dict[str, object]) -> str:
    """Return JSON for a bug report, without the user's home folder."""
    text = json.dumps({"wakeful": wakeful.__version__} | facts, indent=2)
    return text.replace(str(Path.home()) + "/", "~/") + "\n"


def check_npu(path: Path) -> None:
    """Check the NPU, and save the report after each step, in case the next hangs the machine."""
    set_up = system.report()
    results: list[CheckResult] = []

    def save(is_finished: bool) -> None:
        facts = {"xdna": set_up, "steps": list(map(asdict, results)), "finished": is_finished}
        with atomic_write(path) as file:
            file.write(report_text(facts).encode())

    def show(result: CheckResult) -> None:
        results.append(result)
        save(is_finished=False)
        lines = "\n".join([result.detail, *(f"warning: {text}" for text in result.warnings)])
        status = "ok" if result.passed else "FAILED"
        print_text(f"{status:<8}{result.name}\n{textwrap.indent(lines, ' ' * 8)}\n")

    save(is_finished=False)
    ChipCheck(show).run()
    save(is_finished=True)
    if failed := [result.name for result in results if not result.passed]:
        raise DeviceError(f"the NPU's check failed at: {'; '.join(failed)}. The report is {path}")
    print_text(f"Every step passed. The report is {path}\n")
