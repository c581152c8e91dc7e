"""Counts the broadcast cues that break a rule, as a public parser reads them back.

It shares no code with the writer.
"""

import argparse
import html
import re
import unicodedata
from collections import Counter
from collections.abc import Iterator, Sequence

import pysubs2

import wakeful
from benchmarks import command_line, corpus, report
from wakeful.speech.output.writers import SubtitleStyle, make_writer, rendered

_ARTICLE = re.compile(r"\b(a|an|the)$", re.IGNORECASE)
_SENTENCE_END = re.compile(r"[.!?…。！？]\W*$")
_MIN_GAP_MS, _PAUSE_MS, _MAX_LAG_MS = 80, 2000, 300
FATAL = ("overlap", "words lost", "start")


def _letters(text: str) -> str:
    return "".join(unicodedata.normalize("NFKC", text).split())


def _is_cjk(text: str) -> bool:
    return 2 * sum(unicodedata.east_asian_width(letter) == "W" for letter in text) > len(text)


def _text_faults(lines: list[str]) -> Iterator[str]:
    lengths, width = list(map(len, lines)), 16 if _is_cjk("".join(lines)) else 42
    if len(lines) > 2 or max(lengths) > width:
        yield "size"
    if 4 * min(lengths) < max(lengths):
        yield "balance"
    if any(map(_ARTICLE.search, lines)):
        yield "article"


def faults(text: str, format: str, words: Sequence[wakeful.Word]) -> list[set[str]]:
    """For each cue, the rules that it breaks."""
    cues = pysubs2.SSAFile.from_string(text, format_=format)
    texts = [html.unescape(c.plaintext) if format == "vtt" else c.plaintext for c in cues]
    if _letters("".join(texts)) != _letters("".join(word.word for word in words)):
        return [{"words lost"}]
    spoken_ms = [1000 * word.start for word in words for _ in _letters(word.word)]  # per letter
    found, letters = [], 0
    for at, (cue, shown) in enumerate(zip(cues, texts, strict=True)):
        own = set(_text_faults(shown.split("\n")))
        since = cue.start - cues[at - 1].end if at else _PAUSE_MS
        until = cues[at + 1].start - cue.end if at + 1 < len(cues) else _PAUSE_MS
        opens = since >= _PAUSE_MS / 2 or _SENTENCE_END.search(texts[at - 1])
        closes = until >= _PAUSE_MS / 2 or _SENTENCE_END.search(shown)
        if len(shown.split()) == 1 and not _is_cjk(shown) and not (opens and closes):
            own.add("lone word")
        if not 833 <= cue.duration <= 7000:
            own.add("duration")
        if since < _MIN_GAP_MS:
            own.add("overlap" if since < 0 else "gap")
        if abs(cue.start - spoken_ms[letters]) > _MAX_LAG_MS:
            own.add("start")
        if len(shown.replace("\n", "")) > 20 * cue.duration / 1000:
            # The speech allows no better if it is as fast over this cue and both its neighbours.
            near = slice(max(at - 1, 0), at + 2)
            seconds = (cues[near][-1].end - cues[near][0].start) / 1000
            is_fast = len(" ".join(texts[near])) > 20 * seconds
            own.add("fast speech" if is_fast else "speed")
        found.append(own)
        letters += len(_letters(shown))
    return found


def measure(transcriber: wakeful.Transcriber) -> list[set[str]]:
    """Over all the long recordings and the benchmark's."""
    entries = corpus.read_manifest("longform")
    paths = [corpus.corpus_folder() / "longform" / entry["audio"] for entry in entries]
    paths.append(corpus.benchmark_recording().path)
    found = []
    for result in transcriber.transcribe_many(paths, word_timestamps=True):
        style = SubtitleStyle(subtitle_style="broadcast")
        words = [word for segment in result.segments for word in segment.words]
        srt, vtt = (
            faults(rendered(result, make_writer(f, style)), f, words) for f in ("srt", "vtt")
        )
        found += [a | b for a, b in zip(srt, vtt, strict=True)]
    return found


def broken_share(found: list[set[str]]) -> float:
    return sum(bool(own - {"fast speech"}) for own in found) / len(found)


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.subtitles", description=__doc__)
    parser.add_argument("--models", nargs="+", default=["base", "parakeet"])
    rows = []
    for model in parser.parse_args().models:
        found = measure(wakeful.Transcriber(model))
        counts = Counter(rule for own in found for rule in own)
        listed = ", ".join(f"{rule} {count}" for rule, count in counts.most_common())
        rows.append([model, str(len(found)), f"{broken_share(found):.1%}", listed])
    print(report.markdown_table(["Model", "Cues", "Break a rule", "By rule"], rows))


if __name__ == "__main__":
    command_line.run(main)
