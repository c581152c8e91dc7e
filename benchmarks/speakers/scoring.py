"""Diarization error by pyannote.metrics, and the share of words that have the right speaker."""

import re
from collections.abc import Iterable, Mapping, Sequence

import numpy as np
from pyannote.core import Annotation, Segment, Timeline
from pyannote.metrics.diarization import DiarizationErrorRate
from scipy.optimize import linear_sum_assignment

from benchmarks.scoring import Score
from benchmarks.speakers.conversations import Conversation
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.results import Word

_COLLAR_SECONDS = 0.25  # on each side of a boundary
_REACH_SECONDS = 0.3  # by which a word's times may miss its turn


def diarization_error(results: Iterable[tuple[Conversation, Sequence[SpeakerTurn]]]) -> float:
    """In percent of all the speech, with overlap scored."""
    metric = DiarizationErrorRate(collar=2 * _COLLAR_SECONDS, skip_overlap=False)
    for conversation, turns in results:
        whole = Timeline([Segment(0, conversation.seconds)])
        metric(_annotation(conversation.turns), _annotation(turns), uem=whole)
    return 100 * abs(metric)


def _annotation(turns: Sequence[SpeakerTurn]) -> Annotation:
    annotation = Annotation()
    for track, turn in enumerate(turns):
        annotation[Segment(turn.start, turn.end), track] = turn.speaker
    return annotation


def person_behind(label: str, turns: Sequence[SpeakerTurn], conversation: Conversation) -> str:
    """Who really speaks most in the turns that have the label."""
    return _annotation(conversation.turns).argmax(_annotation(turns).label_timeline(label))


def word_speakers(words: Sequence[Word], texts: Mapping[SpeakerTurn, str]) -> Score:
    """The words with a wrong speaker, once labels are paired with people one to one."""
    said = {turn: set(_plain(text)) for turn, text in texts.items()}
    _, people = np.unique([_true_speaker(word, said) for word in words], return_inverse=True)
    _, labels = np.unique([str(word.speaker) for word in words], return_inverse=True)
    counts = np.zeros((people.max() + 1, labels.max() + 1), int)
    np.add.at(counts, (people, labels), 1)
    return Score(len(words) - int(counts[linear_sum_assignment(-counts)].sum()), len(words))


def _true_speaker(word: Word, said: Mapping[SpeakerTurn, set[str]]) -> str:
    """Whoever said that word at about that time, or else whose turn holds most of it."""
    plain = _plain(word.word)

    def claim(turn: SpeakerTurn) -> tuple[bool, float]:
        overlap = min(turn.end, word.end) - max(turn.start, word.start)
        return overlap > -_REACH_SECONDS and said[turn].issuperset(plain), overlap

    return max(said, key=claim).speaker


def _plain(text: str) -> list[str]:
    return re.findall(r"\w+", text.lower())
