"""What each rule of the speaker labels is worth: the results with it turned off, or moved."""

from contextlib import ExitStack
from math import inf
from unittest import mock

from benchmarks.report import markdown_table
from benchmarks.scoring import total
from benchmarks.speakers import accuracy, channels, conversations
from benchmarks.speakers.labelling import count_speakers, diarize
from benchmarks.speakers.scoring import diarization_error
from benchmarks.workspace import progress
from wakeful.speakers.networks import SpeakerNetworks

# The constants that each row replaces, by their paths within the package.
CHANGES: dict[str, dict[str, object]] = {
    "As built": {},
    "No cuts at pauses": {"speakers.pieces._PAUSE_SECONDS": inf},
    "No cuts at quiet frames": {"speakers.pieces._QUIET_POWER": 0},
    "Threshold of 0.4": {"speakers.clustering._SAME_VOICE": 0.4},
    "Threshold of 0.55": {"speakers.clustering._SAME_VOICE": 0.55},
    "No correction for length": {"speakers.clustering.NOISE_SECONDS": 0},
    "No penalty for being told apart": {"speakers.clustering._APART_PENALTY": 0},
    "No rise where voices are alike": {"speakers.clustering._LIKENESS_SLOPE": 0},
    "Short pieces find voices": {"speakers.clustering._MIN_SEED_SECONDS": 0},
    "No smallest voice": {"speakers.clustering._MIN_SHARE": 0},
    "One smallest size for all": {"speakers.clustering._SIZE_FACTORS": (1, 1)},
    "No other manners of a voice": {"speakers.clustering._MANNER_RATIO": inf},
    "No vote for the runner-up": {"speakers.voting._RUNNER_UP_VOTE": 0},
    "Speaking from 0.5": {"speakers.voting._SPEAKING": 0.5},
    "No pauses within a turn": {"speakers.voting._MAX_PAUSE_SECONDS": 0},
    "No cost for a change of speaker": {
        f"speech.speaker_words._CHANGE_COST{place}": 0
        for place in ("", "_AT_CLAUSE", "_AT_SENTENCE")
    },
}


def worth(networks: SpeakerNetworks) -> str:
    meetings = conversations.meetings() + conversations.shifted_meetings()
    joined = [conversations.joined(readers, 10) for readers in (2, 6, 10)]
    joined.append(channels.through("telephone", conversations.joined(4, 10)))
    rows = []
    for name, constants in CHANGES.items():
        progress(f"{name} ...")
        with ExitStack() as stack:
            for path, value in constants.items():
                stack.enter_context(mock.patch(f"wakeful.{path}", value))
            real, made = ([(c, diarize(networks, c.blocks)) for c in s] for s in (meetings, joined))
            words = [total(accuracy.word_score(*r) for r in s if r[0].texts) for s in (real, made)]
        counts = ", ".join(str(count_speakers(turns)) for _, turns in made)
        error = f"{diarization_error(real):.1f}"
        extra = sum(count_speakers(turns) > count_speakers(c.turns) for c, turns in real)
        rows.append([name, error, str(extra), *map(accuracy.right_percent, words), counts])
    header = [
        "Change",
        "Meetings: error, %",
        "With too many speakers",
        "Words right, %",
        "Joined: words right, %",
    ]
    return markdown_table([*header, "Speakers, of 2, 6, 10 and 4 by telephone"], rows)
