"""The tables of accuracy: real meetings, joined conversations, names, and no dialogue."""

import random
from collections.abc import Sequence

import numpy as np

from benchmarks import corpus
from benchmarks.audio import SAMPLE_RATE, read_samples
from benchmarks.report import markdown_table
from benchmarks.scoring import Score, total
from benchmarks.speakers import channels, conversations
from benchmarks.speakers.conversations import Conversation
from benchmarks.speakers.labelling import count_speakers, diarize, transcript
from benchmarks.speakers.scoring import diarization_error, person_behind, word_speakers
from benchmarks.workspace import progress
from wakeful.speakers.networks import SpeakerNetworks
from wakeful.speakers.turns import SpeakerTurn
from wakeful.speech.speaker_words import with_speakers


def word_score(conversation: Conversation, turns: Sequence[SpeakerTurn]) -> Score:
    segments = with_speakers(transcript(conversation), turns)
    return word_speakers([word for s in segments for word in s.words], conversation.texts)


def right_percent(score: Score) -> str:
    return f"{100 - score.percent:.1f}"


def meetings(networks: SpeakerNetworks) -> str:
    results = [(c, diarize(networks, c.blocks)) for c in conversations.meetings()]
    rows = [
        [
            c.name,
            f"{count_speakers(turns)} of {count_speakers(c.turns)}",
            f"{diarization_error([(c, turns)]):.1f}",
            right_percent(word_score(c, turns)) if c.texts else "",
        ]
        for c, turns in results
    ]
    counted = [(c, diarize(networks, c.blocks, count_speakers(c.turns))) for c, _ in results]
    shifted = [(c, diarize(networks, c.blocks)) for c in conversations.shifted_meetings()]
    sums = {"All": results, "All, with the count given": counted, "All, begun later": shifted}
    rows += [[name, "", f"{diarization_error(own):.1f}", ""] for name, own in sums.items()]
    return markdown_table(["Recording", "Speakers", "Error, %", "Words right, %"], rows)


def joined(
    networks: SpeakerNetworks, readers: Sequence[int], minutes: float, seed: int, channel: str
) -> str:
    rows, scores, right_counts = [], [], 0
    for count in readers:
        conversation = channels.through(channel, conversations.joined(count, minutes, seed))
        progress(f"{conversation.name} ...")
        turns = diarize(networks, conversation.blocks)
        scores.append(word_score(conversation, turns))
        right_counts += count_speakers(turns) == count
        rows.append([str(count), str(count_speakers(turns)), right_percent(scores[-1])])
    rows.append(["All", f"{right_counts} of {len(readers)} right", right_percent(total(scores))])
    return markdown_table(["Readers", "Speakers found", "Words right, %"], rows)


def name_outcomes(
    networks: SpeakerNetworks, seconds: float, seed: int, channel: str
) -> tuple[int, int, int]:
    """Known speakers who are named, who are not, and names that go to someone else.

    Half of a conversation's readers are known, as are all the readers who take no part in it.
    """
    conversation = channels.through(
        channel, conversations.joined(6, 2, seed, without_references=True)
    )
    present = sorted({turn.speaker for turn in conversation.turns})
    strangers = random.Random(seed).sample(present, len(present) // 2)
    known = {
        reader: channels.heard(
            channel, conversations.reference(reader)[: int(seconds * SAMPLE_RATE)]
        )
        for reader in conversations.readers()
        if reader not in strangers
    }
    turns = diarize(networks, conversation.blocks, known=known)
    names = {turn.speaker for turn in turns} & set(known)
    right = sum(person_behind(name, turns, conversation) == name for name in names)
    return right, len(present) - len(strangers) - right, len(names) - right


def names(networks: SpeakerNetworks, channel: str) -> str:
    rows = []
    for seconds in (2, 3, 5, 8):
        outcomes = np.sum(
            [name_outcomes(networks, seconds, seed, channel) for seed in range(10)], axis=0
        )
        rows.append([f"{seconds} s", *map(str, outcomes)])
    return markdown_table(["Reference", "Named", "Not named", "Wrong names"], rows)


def no_dialogue(networks: SpeakerNetworks) -> str:
    folder = corpus.corpus_folder()
    paths = [folder / "nonspeech" / entry["audio"] for entry in corpus.read_manifest("nonspeech")]
    paths += sorted(
        p for start in ("asterisk", "bush", "sonnet") for p in folder.glob(f"longform/{start}*")
    )
    sounds = {"silence": np.zeros(60 * SAMPLE_RATE, np.float32)}
    sounds |= {path.name: read_samples(path) for path in paths}
    rows = []
    for name, samples in sounds.items():
        turns = diarize(networks, [samples])
        share = sum(turn.end - turn.start for turn in turns) * SAMPLE_RATE / len(samples)
        rows.append([name, str(count_speakers(turns)), f"{100 * share:.0f}"])
    return markdown_table(["Recording", "Speakers", "In turns, %"], rows)
