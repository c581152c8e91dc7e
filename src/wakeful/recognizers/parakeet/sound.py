"""A window as the encoder gets it: with brief pauses shortened, and others at abrupt edges."""

from dataclasses import dataclass

from wakeful.graph.structure import Floats
from wakeful.recognizers.parakeet import edges
from wakeful.recognizers.parakeet.edges import Pauses
from wakeful.recognizers.parakeet.pauses import kept_frames
from wakeful.speech.abrupt import abrupt_edges
from wakeful.speech.pauses import Shortened
from wakeful.speech.repair import RepairSwitches
from wakeful.speech.windows import Window


@dataclass(frozen=True)
class Sound:
    shortened: Shortened
    samples: Floats
    delay: float  # the seconds by which the shortened window's samples come later in these
    abrupt_end: int | None  # a sample of the shortened window


def sound_of(window: Window, pauses: Pauses, is_exact: bool, switches: RepairSwitches) -> Sound:
    shortened = Shortened(window, kept_frames(window, is_exact))
    samples, delay = shortened.window.normalized_samples, 0.0
    first, end = abrupt_edges(shortened.window)
    if end is None and pauses is not Pauses.NONE and shortened.window.voiced[-1]:
        end = len(samples)  # it may stop in the silence of a "t" or a "p"
    is_wanted = pauses is Pauses.AT_ABRUPT_EDGES and (first, end) != (None, None)
    if pauses is Pauses.AT_BOTH_EDGES:
        samples, delay = edges.with_pauses(samples, first or 0, end or len(samples))
    elif is_wanted and switches.use("pauses at abrupt edges"):
        samples, delay = edges.with_pauses(samples, first, end)
    return Sound(shortened, samples, delay, end)
