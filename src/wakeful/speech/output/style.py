"""The options that shape subtitles."""

from dataclasses import dataclass

from wakeful.declarations import Declared, option


@dataclass(frozen=True)
class SubtitleStyle(Declared):
    """Limits on SRT and VTT cues. Widths count characters."""

    max_line_width: int | None = option(None, "Characters in a subtitle line.", low=1)
    max_line_count: int | None = option(None, "Lines in a subtitle.", low=1)
    max_words_per_line: int | None = option(None, "Words in a subtitle line.", low=1)
    highlight_words: bool = option(False, "Underline each word as it is spoken.")
    subtitle_style: str = option(
        "plain", "plain, or broadcast: cues by broadcasters' rules.", choices=("plain", "broadcast")
    )

    @property
    def needs_words(self) -> bool:
        """Whether cues are timed by their words."""
        return self != SubtitleStyle()
