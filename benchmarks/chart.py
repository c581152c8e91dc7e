"""Draws the results of `benchmarks.speed --json` as an SVG bar chart, one panel a file."""

import argparse
import json
from pathlib import Path
from xml.sax.saxutils import escape

from benchmarks import command_line
from benchmarks.engines import is_parakeet
from benchmarks.report import Results
from benchmarks.workspace import BenchmarkError

# In pixels.
MARGIN = 16
ROW_HEIGHT = 26
BAR_HEIGHT = 18
LONGEST_BAR = 420
VALUE_WIDTH = 56
CHARACTER_WIDTH = 7.2  # a generous mean for the 13 px font

WAKEFUL_COLOUR = "#1f6feb"
PEER_COLOUR = "#afb8c1"
TEXT_COLOUR = "#1f2328"
NOTE_COLOUR = "#59636e"


def draw(panels: list[Results]) -> str:
    """Each panel has its own scale, since model sizes differ severalfold in speed."""
    longest_name = max(len(engine["name"]) for panel in panels for engine in panel["engines"])
    left = round(MARGIN + longest_name * CHARACTER_WIDTH + 8)
    width = left + LONGEST_BAR + VALUE_WIDTH + MARGIN
    shapes = []
    y = MARGIN + ROW_HEIGHT // 2
    for panel in panels:
        shapes.append(_text(MARGIN, y, _title(panel), 'font-weight="600"'))
        engines = sorted(panel["engines"], key=_speed, reverse=True)
        for engine in engines:
            y += ROW_HEIGHT
            shapes += _bar(engine, left, y, LONGEST_BAR * _speed(engine) / _speed(engines[0]))
        y += ROW_HEIGHT * 3 // 2
    for machine in dict.fromkeys(panel["machine"] for panel in panels):
        shapes.append(_text(MARGIN, y, machine, f'font-size="11" fill="{NOTE_COLOUR}"'))
        y += MARGIN
    return "\n".join(
        [
            f'<svg xmlns="http://www.w3.org/2000/svg" width="{width}" height="{y}" '
            f'viewBox="0 0 {width} {y}" font-family="Helvetica, Arial, sans-serif" '
            f'font-size="13" fill="{TEXT_COLOUR}" role="img">',
            "<title>Transcription speed, in times real time</title>",
            '<rect width="100%" height="100%" rx="6" fill="#ffffff"/>',
            *shapes,
            "</svg>\n",
        ]
    )


def _speed(engine: Results) -> float:
    return engine["times_real_time"]["median"]


def _title(panel: Results) -> str:
    beam = f", beam of {panel['beam_size']}" if panel["beam_size"] else ""
    threads = "1 thread" if panel["threads"] == 1 else f"{panel['threads']} threads"
    family = "" if is_parakeet(panel["model"]) else "Whisper "
    return f"{family}{panel['model']}{beam}, {threads}: times real time"


def _bar(engine: Results, left: int, y: int, length: float) -> list[str]:
    colour = WAKEFUL_COLOUR if engine["is_wakeful"] else PEER_COLOUR
    return [
        _text(left - 8, y, engine["name"], 'text-anchor="end"'),
        f'<rect x="{left}" y="{y - BAR_HEIGHT // 2}" width="{length:.1f}" height="{BAR_HEIGHT}" '
        f'rx="2" fill="{colour}"/>',
        _text(left + length + 6, y, f"{_speed(engine):.1f}×"),
    ]


def _text(x: float, middle_y: int, content: str, attributes: str = "") -> str:
    return f'<text x="{x:.0f}" y="{middle_y + 4}" {attributes}>{escape(content)}</text>'


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.chart", description=__doc__)
    parser.add_argument("results", nargs="+", type=Path, metavar="RESULT.json")
    parser.add_argument("-o", "--output", required=True, type=Path, metavar="FILE.svg")
    options = parser.parse_args()
    try:
        chart = draw([json.loads(path.read_text(encoding="utf-8")) for path in options.results])
    except (KeyError, TypeError, ValueError) as error:
        raise BenchmarkError(f"not the JSON of benchmarks.speed: {error!r}") from error
    options.output.write_text(chart, encoding="utf-8")


if __name__ == "__main__":
    command_line.run(main)
