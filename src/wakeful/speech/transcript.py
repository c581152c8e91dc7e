"""A whole recording's transcript, as users get it."""

import os
from dataclasses import dataclass
from pathlib import Path
from typing import Literal

from wakeful.errors import OptionError, warn
from wakeful.speech.output.style import SubtitleStyle
from wakeful.speech.output.writers import FORMATS, make_writer, rendered
from wakeful.speech.results import TranscriptData


@dataclass(frozen=True)
class Transcript(TranscriptData):
    """A whole recording's result. Times are seconds on the recording's own clock."""

    def format(
        self,
        format: str = "txt",
        *,
        subtitle_style: Literal["plain", "broadcast"] = "plain",
        max_line_width: int | None = None,
        max_line_count: int | None = None,
        max_words_per_line: int | None = None,
        highlight_words: bool = False,
    ) -> str:
        """The text that `wakeful transcribe -f FORMAT` writes.

        The keywords shape subtitles, and work best on a transcript made with `word_timestamps`.

        Args:
            format: "txt", "md", "srt", "vtt", "tsv", "json" or "rttm".
            subtitle_style: "plain", or "broadcast": cues by broadcasters' rules.
            max_line_width: Characters in a subtitle line.
            max_line_count: Lines in a subtitle.
            max_words_per_line: Words in a subtitle line.
            highlight_words: Underline each word as it is spoken.
        """
        style = SubtitleStyle(
            max_line_width, max_line_count, max_words_per_line, highlight_words, subtitle_style
        )
        self._check_request(format, style)
        return rendered(self, make_writer(format, style))

    def save(
        self,
        path: str | os.PathLike[str],
        *,
        subtitle_style: Literal["plain", "broadcast"] = "plain",
        max_line_width: int | None = None,
        max_line_count: int | None = None,
        max_words_per_line: int | None = None,
        highlight_words: bool = False,
    ) -> None:
        """Write a UTF-8 file in the format of its suffix. The keywords are those of `format`.

        A file that `save` wrote is replaced, unless it has been edited since. Any other file of
        that name is kept, as talk.~1~.srt for talk.srt, with a warning.
        """
        from wakeful.speech.output.files import save_transcript

        if not isinstance(path, str | os.PathLike):
            raise OptionError(
                f"save takes a path, not {type(path).__name__}; format gives the text"
            )
        if (format := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
            suffixes = ", ".join(f".{name}" for name in FORMATS)
            raise OptionError(f"{path} has no known format's suffix; use one of {suffixes}")
        style = SubtitleStyle(
            max_line_width, max_line_count, max_words_per_line, highlight_words, subtitle_style
        )
        self._check_request(format, style)
        save_transcript(self, Path(path), format, style)

    def _check_request(self, format: str, style: SubtitleStyle) -> None:
        if format == "rttm" and self.segments and not self.speaker_turns:
            raise OptionError("this transcript has no speaker turns; rttm needs speakers=True")
        if style.needs_words and format not in ("srt", "vtt"):
            raise OptionError(f"the subtitle options are for srt and vtt, not {format!r}")
        if style.needs_words and self.segments and not any(s.words for s in self.segments):
            warn(
                "this transcript has no word times, so the cues' times are estimates; "
                "transcribe with word_timestamps=True"
            )
