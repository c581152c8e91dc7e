"""What a speech model must provide. The rest of `speech/` knows a model by these alone."""

from collections.abc import Generator, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, Protocol, Self, TypeAlias, TypeVar

from wakeful.graph.protocols import Scratch
from wakeful.graph.structure import Floats, Graph
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import Plan
from wakeful.speech.accounting import WindowResult
from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.options import Options
from wakeful.speech.windows import Window
from wakeful.weights.checkpoint import Checkpoint

T = TypeVar("T")
Work: TypeAlias = Generator[Any, Any, T]
"""One window's work. It yields what it needs of the next step, and is sent that step's answer."""

Forecast: TypeAlias = tuple[list[Plan], dict[str, float]]
"""Where a model's graphs would run, and its modelled speeds by name."""


@dataclass(frozen=True)
class Traits:
    languages: Sequence[str]
    window_samples: int  # of the longest window
    options: type[Options]  # those that it honours
    own_language: str | None = None  # that a fine-tune was made for
    times_words: bool = True


class Planner(Protocol):
    """Places a graph by its role, so that a recogniser names no device."""

    @property
    def is_exact(self) -> bool:
        """Whether the precision is one for comparisons, in which a model takes no shortcuts."""

    def with_decoder_for(self, graph: Graph) -> Self: ...
    def for_encoding(self, graph: Graph) -> Plan: ...
    def for_small_steps(self, graph: Graph) -> Plan:
        """For a part of an encoder that takes each window in many small steps."""

    def for_cache_filling(self, graph: Graph) -> Plan: ...
    def for_decoding(self, graph: Graph) -> Plan: ...


class Session(Protocol):
    """The memory of one batch: a lane for each window in flight. Lanes are the recogniser's own."""

    scratch: Scratch
    width: int  # the hypotheses that a lane can hold

    @property
    def lanes(self) -> Sequence[Any]: ...

    def step(self, waiting: Mapping[Any, Any]) -> Mapping[Any, Any]:
        """Answer some of the lanes, each of which comes with what its work has yielded.

        It may answer none only after it has given a device some work, or has waited briefly for
        something outside the batch.
        """

    def share_done(self, lane: Any, need: Any) -> float:
        """Roughly how much of a window's work is behind it when it yields this."""


class WindowDecoder(Protocol):
    """Turns windows into text, under one request's options. Any number of threads may share it."""

    warnings: list[str]
    detects_language_first: bool  # if not, `transcribe` finds the language of each window
    is_sequential: bool  # whether a window needs the result of the one before
    max_verified_seconds: float  # the most audio to give `speech_probability` at once

    def speech_probability(self, lane: Any, window: Window) -> Work[float]:
        """How likely the model finds it that this holds speech, found as cheaply as it can be."""

    def detect_language(self, lane: Any, window: Window) -> Work[dict[str, float]]:
        """The probabilities of the likeliest languages."""

    def transcribe(
        self, lane: Any, window: Window, language: str | None, previous: WindowResult | None
    ) -> Work[WindowResult]:
        """`language` was given, or detected first. Only a sequential decoder has a `previous`."""

    def extend(self, lane: Any, live: LivePass) -> Work[LiveHypothesis]:
        """Decode a growing phrase again, going on from its committed tokens."""

    def text_of(self, tokens: Sequence[int]) -> str: ...

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        """The greatest length, up to `limit`, at which the tokens can be cut between words."""


class Recognizer(Protocol):
    """A loaded model. Any number of threads can share it."""

    @property
    def traits(self) -> Traits: ...

    @property
    def programs(self) -> list[Executable]:
        """In the order in which audio passes through them."""

    def encode(self, samples: Floats) -> Floats: ...
    def new_session(self, lanes: int, width: int, draft: Any) -> Session: ...
    def window_decoder(self, options: Any, languages: Sequence[str]) -> WindowDecoder:
        """`options` are of the traits' class, and `languages` are the codes that they allow."""


class CheckpointRecognizer(Recognizer, Protocol):
    """The recogniser of one checkpoint. It holds only what never changes."""

    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None: ...

    @staticmethod
    def check_config(config: Mapping[str, Any], source: str) -> object:
        """Refuse a checkpoint before its weights are downloaded."""

    @staticmethod
    def forecast(checkpoint: Checkpoint, planner: Planner) -> Forecast: ...

    def accepts_draft(self, draft: Recognizer) -> bool: ...
