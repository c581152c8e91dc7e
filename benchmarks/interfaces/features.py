"""The table of what is timed. A new feature adds a row, and a method to each interface it has."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal

from benchmarks.interfaces.inputs import QUESTION, Size, new_tools, speech, text

Result = str | bytes | list[str]  # text, audio, or a text for each file
Role = Literal["speech", "voice", "llm"]

INTERFACES = "python", "command", "http", "realtime", "wyoming"
SIZES: tuple[Size, ...] = "small", "large"
_WITH_FILES = "python", "command", "http"


@dataclass(frozen=True)
class Feature:
    name: str
    role: Role  # of the model that does the work
    run: Callable[[Any, Size], Result]  # takes a client of one of `interfaces`
    interfaces: tuple[str, ...] = INTERFACES
    baseline: str | None = None  # the plain feature on the same input; by default, this one
    sizes: tuple[Size, ...] = SIZES  # the small one is also the warm-up


# fmt: off
_ROWS = (
    Feature("english", "speech", lambda via, size: via.transcribe(speech(size).flac, "en")),
    Feature("detected", "speech", lambda via, size: via.transcribe(speech(size).flac, None),
            baseline="english"),
    Feature("word-times", "speech", lambda via, size: via.timed_words(speech(size).flac),
            _WITH_FILES, "english"),
    Feature("subtitles", "speech", lambda via, size: via.broadcast_subtitles(speech(size).flac),
            ("python", "command"), "english"),
    Feature("speakers", "speech", lambda via, size: via.labelled(speech(size).flac),
            _WITH_FILES, "english"),
    Feature("stereo-opus", "speech", lambda via, size: via.transcribe(speech(size).opus, "en"),
            _WITH_FILES, "english"),
    Feature("many-files", "speech", lambda via, size: via.transcribe_many(speech(size).pieces),
            _WITH_FILES, "english"),
    Feature("speak", "voice", lambda via, size: via.speak(text(size)),
            (*_WITH_FILES, "wyoming")),
    Feature("chat", "llm", lambda via, size: via.chat(QUESTION), sizes=("small",)),
    Feature("new-tools", "llm", lambda via, size: via.chat(QUESTION, new_tools(size)),
            ("python", "http", "realtime")),
)
# fmt: on
FEATURES = {feature.name: feature for feature in _ROWS}
