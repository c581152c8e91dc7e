"""Transcripts as text in each output format, a segment at a time. Nothing here does I/O."""

import json
import math
from abc import ABC, abstractmethod
from bisect import bisect_right
from collections.abc import Callable
from operator import attrgetter

from wakeful.audio.clock import format_time
from wakeful.errors import OptionError
from wakeful.sentences import ends_sentence
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.output.plain_text import (
    encodable,
    escape_markdown,
    escape_rttm,
    escape_srt,
    escape_tsv,
    escape_vtt,
    one_line,
)
from wakeful.speech.output.style import SubtitleStyle
from wakeful.speech.output.subtitles import (
    UNSPACED_LETTER,
    Cue,
    CueLayout,
    PlainLayout,
    label_of,
    milliseconds,
)
from wakeful.speech.results import Segment, TranscriptData, Word

__all__ = ["FORMATS", "FORMATS_OF_ALL", "SubtitleStyle", "Writer", "make_writer", "rendered"]

FORMATS = ("txt", "md", "srt", "vtt", "tsv", "json", "rttm")
# openai-whisper's. With one more, `--skip-existing` would find no earlier run finished.
FORMATS_OF_ALL = ("txt", "srt", "vtt", "tsv", "json")

_START = attrgetter("start_ms")
_PLAIN_STYLE = SubtitleStyle()
_MEL_FRAMES_PER_SECOND = 100  # the unit of openai-whisper's `seek`
# So many characters end a paragraph at a pause of so many seconds: after a sentence, or anywhere.
_PARAGRAPH_ENDS = ((0, 2.0), (300, 0.7), (600, 0.0))
_FORCED_PARAGRAPH_ENDS = ((0, 5.0), (1200, 0.0))


class Writer(ABC):
    """The file is what `add` returns for each segment, in order of start, then `finish`."""

    _started = False

    def add(self, segment: Segment) -> str:
        """The text that can be written now."""
        return self._start(segment) + self._body(segment)

    def finish(self, transcript: TranscriptData) -> str:
        """The rest of the file."""
        return self._start(None) + self._ending(transcript)

    def _start(self, first: Segment | None) -> str:
        started, self._started = self._started, True
        return "" if started else self._header(first)

    def _header(self, first: Segment | None) -> str:
        return ""

    @abstractmethod
    def _body(self, segment: Segment) -> str: ...

    def _ending(self, transcript: TranscriptData) -> str:
        return ""


def make_writer(format: str, style: SubtitleStyle = _PLAIN_STYLE, recording: str = "") -> Writer:
    """A writer for one file. `style` shapes the subtitle formats, and RTTM names the recording."""
    match format:
        case "txt":
            return _TxtWriter()
        case "md":
            return _MarkdownWriter()
        case "srt":
            return _SrtWriter(style, escape_srt)
        case "vtt":
            return _VttWriter(style, escape_vtt)
        case "tsv":
            return _TsvWriter()
        case "json":
            return _JsonWriter()
        case "rttm":
            return _RttmWriter(recording or "audio")
    raise OptionError(f"unknown output format {format!r}; choose from {', '.join(FORMATS)}")


def rendered(transcript: TranscriptData, writer: Writer) -> str:
    return "".join(map(writer.add, transcript.segments)) + writer.finish(transcript)


def _prefix(label: str) -> str:
    return f"{label}: " if label else ""


class _TxtWriter(Writer):
    def _body(self, segment: Segment) -> str:
        text = one_line(segment.text)
        return f"{_prefix(label_of(segment))}{text}\n" if text else ""


class _MarkdownWriter(Writer):
    """A paragraph is one line that opens with its time, so no speech can start a block."""

    _last: Segment | None = None
    _length = 0  # of the open paragraph

    def _body(self, segment: Segment) -> str:
        if not (text := one_line(segment.text)):
            return ""
        last, self._last = self._last, segment
        if last and not self._starts_paragraph(last, segment):
            self._length += len(text)
            is_joined = not segment.text[0].isspace() and UNSPACED_LETTER.match(text)
            return ("" if is_joined else " ") + escape_markdown(text)
        self._length = len(text)
        time = format_time(max(math.floor(segment.start), 0)).removesuffix(".0")
        heading = f"{time} {escape_markdown(label_of(segment))}".rstrip()
        return ("\n\n" if last else "") + f"**{heading}** {escape_markdown(text)}"

    def _starts_paragraph(self, last: Segment, segment: Segment) -> bool:
        pause = max(segment.start - last.end, 0)
        ends = _PARAGRAPH_ENDS if ends_sentence(last.text) else _FORCED_PARAGRAPH_ENDS
        is_due = any(self._length >= length and pause >= seconds for length, seconds in ends)
        return is_due or label_of(segment) != label_of(last)

    def _ending(self, transcript: TranscriptData) -> str:
        return "\n" if self._last else ""


class _TsvWriter(Writer):
    def _header(self, first: Segment | None) -> str:
        if first is None or not label_of(first):
            return "start\tend\ttext\n"
        return f"start\tend\ttext\t{'channel' if first.speaker is None else 'speaker'}\n"

    def _body(self, segment: Segment) -> str:
        text = escape_tsv(one_line(segment.text))
        row = f"{milliseconds(segment.start)}\t{milliseconds(segment.end)}\t{text}"
        if label := label_of(segment):
            row += f"\t{escape_tsv(label)}"
        return row + "\n" if text else ""


class _SubtitleWriter(Writer):
    def __init__(self, style: SubtitleStyle, escape: Callable[[str], str]) -> None:
        self._escape = escape
        self._layout: CueLayout = PlainLayout(style)
        if style.subtitle_style == "broadcast":
            from wakeful.speech.output.broadcast import BroadcastLayout  # only it needs ICU

            self._layout = BroadcastLayout(style)
        self._waiting: list[Cue] = []

    @abstractmethod
    def _render(self, cue: Cue) -> str: ...

    def _label_width(self, label: str) -> int:
        return 0

    def _body(self, segment: Segment) -> str:
        self._waiting += self._layout.cues(segment, self._label_width(label_of(segment)))
        if segment.channel is None:
            return self._release(len(self._waiting))
        # Cues go out in order of start, and another channel's may yet come before the later ones.
        self._waiting.sort(key=_START)
        settled_ms = self._layout.settled_until(segment)
        return self._release(bisect_right(self._waiting, settled_ms, key=_START))

    def _ending(self, transcript: TranscriptData) -> str:
        self._waiting = sorted([*self._waiting, *self._layout.rest()], key=_START)
        return self._release(len(self._waiting))

    def _release(self, count: int) -> str:
        ready, self._waiting = self._waiting[:count], self._waiting[count:]
        return "".join(map(self._render, ready))

    def _text(self, cue: Cue) -> str:
        lines = []
        for row, line in enumerate(cue.lines):
            texts = [piece.text for piece in line]
            if cue.highlighted is None or cue.highlighted[0] != row:
                lines.append(self._escape("".join(texts)))
                continue
            column = cue.highlighted[1]
            word = texts[column].lstrip(" ")
            before = "".join(texts[: column + 1]).removesuffix(word)
            after = "".join(texts[column + 1 :])
            lines.append("{}<u>{}</u>{}".format(*map(self._escape, (before, word, after))))
        return "\n".join(lines)


def _timestamp(time_ms: int, decimal_mark: str) -> str:
    seconds, fraction = divmod(time_ms, 1000)
    return (
        f"{seconds // 3600:02}:{seconds // 60 % 60:02}:{seconds % 60:02}{decimal_mark}{fraction:03}"
    )


class _SrtWriter(_SubtitleWriter):
    _count = 0

    def _label_width(self, label: str) -> int:
        return len(_prefix(label))

    def _render(self, cue: Cue) -> str:
        self._count += 1
        times = f"{_timestamp(cue.start_ms, ',')} --> {_timestamp(cue.end_ms, ',')}"
        prefix = "" if cue.repeats_label else _prefix(self._escape(cue.label))
        return f"{self._count}\n{times}\n{prefix}{self._text(cue)}\n\n"


class _VttWriter(_SubtitleWriter):
    def _header(self, first: Segment | None) -> str:
        return "WEBVTT\n\n"

    def _render(self, cue: Cue) -> str:
        start, end = (_timestamp(ms, ".").removeprefix("00:") for ms in (cue.start_ms, cue.end_ms))
        voice = f"<v {self._escape(cue.label)}>" if cue.label else ""
        return f"{start} --> {end}\n{voice}{self._text(cue)}\n\n"


class _RttmWriter(Writer):
    """NIST's format for who spoke when. It has a line for each turn, and no words."""

    def __init__(self, recording: str) -> None:
        self._recording = escape_rttm(one_line(recording))

    def _body(self, segment: Segment) -> str:
        return ""

    def _ending(self, transcript: TranscriptData) -> str:
        fields: dict[str, str] = {}  # by speaker
        taken = set[str]()
        for speaker in dict.fromkeys(turn.speaker for turn in transcript.speaker_turns):
            field = escape_rttm(one_line(speaker))
            while field in taken:  # "Ann Lee" and "Ann_Lee" stay two people
                field += f"_{len(fields) + 1}"
            taken.add(field)
            fields[speaker] = field
        return "".join(
            f"SPEAKER {self._recording} 1 {turn.start:.3f} {turn.end - turn.start:.3f} "
            f"<NA> <NA> {fields[turn.speaker]} <NA> <NA>\n"
            for turn in transcript.speaker_turns
        )


class _JsonWriter(Writer):
    """Segments come first, one a line, so that an unfinished file still holds them."""

    _count = 0

    def _header(self, first: Segment | None) -> str:
        return '{"segments": ['

    def _body(self, segment: Segment) -> str:
        fields: dict[str, object] = {
            "id": self._count,
            "seek": round(segment.window_start * _MEL_FRAMES_PER_SECOND),
            **_span(segment.start, segment.end),
            "text": segment.text,
            "tokens": [int(token) for token in segment.tokens],
            "temperature": _number(segment.temperature),
            "avg_logprob": _number(segment.avg_logprob),
            "compression_ratio": _number(segment.compression_ratio),
            "no_speech_prob": _number(segment.no_speech_prob),
            "language": segment.language or None,
            **_speaker(segment),
        }
        if segment.channel is not None:
            fields["channel"] = segment.channel
        if segment.words:
            fields["words"] = [
                {"word": w.word, **_span(w.start, w.end), "probability": _number(w.probability)}
                | _speaker(w)
                for w in segment.words
            ]
        self._count += 1
        return ("\n" if self._count == 1 else ",\n") + _dump(fields)

    def _ending(self, transcript: TranscriptData) -> str:
        fields: dict[str, object] = {
            # Not stripped: openai-whisper keeps the leading space.
            "text": "".join(segment.text for segment in transcript.segments),
            "language": transcript.language,
            "language_probability": _number(transcript.language_probability),
            "duration": _number(transcript.duration),
            "models": transcript.models,
            "devices": transcript.devices,
            "untranscribed": [
                _span(*span) | {"reason": span.reason} for span in transcript.untranscribed
            ],
            "warnings": transcript.warnings,
        }
        if turns := transcript.speaker_turns:
            fields["speaker_turns"] = [_span(t.start, t.end) | _speaker(t) for t in turns]
        return "\n], " + _dump(fields).removeprefix("{") + "\n"


def _speaker(said: Segment | Word | SpeakerTurn) -> dict[str, str]:
    return {} if said.speaker is None else {"speaker": said.speaker}


def _number(value: float | None) -> float | None:
    """JSON has no NaN or infinity."""
    return float(value) if value is not None and math.isfinite(value) else None


def _span(start: float, end: float) -> dict[str, float | None]:
    return {"start": _number(round(float(start), 3)), "end": _number(round(float(end), 3))}


def _dump(fields: object) -> str:
    return encodable(json.dumps(fields, ensure_ascii=False, allow_nan=False))
