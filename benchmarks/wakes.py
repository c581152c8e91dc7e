"""Counts the spoken wake phrases that are missed, and the wakes in speech that has none."""

import argparse
from collections.abc import Iterator, Sequence

from benchmarks import corpus, home
from benchmarks.audio import read_samples
from benchmarks.report import markdown_table
from benchmarks.spoken_turns import VOICES, spoken, turns
from benchmarks.workspace import progress
from wakeful.api.loader import Loader
from wakeful.api.local_speech import LocalSpeechModel
from wakeful.assistant.wake_phrase import after_phrase
from wakeful.loading import Placement

# The matcher and the prompt were written with only the first half's transcripts in view.
PHRASES = {
    "tuning": [
        "hey computer",
        "hey Jarvis",
        "okay Wakeful",
        "Alexa",
        "hey Sophie",
        "hey Marvin",
        "hello assistant",
        "okay Jasper",
        "computer",
        "hey Athena",
    ],
    "held-out": ["hey Oliver", "hello Victor", "okay robot", "Jarvis", "hey Martha"],
}
_FORMS = [
    "{phrase}.",
    "{phrase}, {request}",
    "{phrase} {request}",
    "{phrase}! {request}",
    "Okay, {phrase}, {request}",
    "Um, {phrase}, {request}",
    "So, {phrase}, {request}",
    "Oh, {phrase}, {request}",
]
_NEAR_MISSES = [
    "Her computer broke down.",
    "Hey, computers are cheap.",
    "A computer is a machine.",
    "The computer is in the office.",
    "Hey, come over here.",
    "They compute the total.",
    "My computer is slow.",
    "Hey, commuter trains are late.",
    "They play computer games.",
    "Play computer games with me.",
]


def utterances(half: str) -> Iterator[tuple[str, str]]:
    """Each phrase in each form, with a question or a command after it."""
    requests = [*home.questions(half), *(command.text for command in home.commands(half))]
    for row, phrase in enumerate(PHRASES[half]):
        for column, form in enumerate(_FORMS):
            request = requests[(row + column * len(PHRASES[half])) * 3 % len(requests)]
            yield phrase, form.format(phrase=phrase, request=request)


def is_caught(model: LocalSpeechModel, phrase: str, text: str, voice: str) -> bool:
    heard = [turn.text for turn in turns(model, spoken(text, voice), wake_phrase=phrase)]
    if any(after_phrase(turn, phrase) is not None for turn in heard):
        return True
    progress(f"  missed, {voice}: {text!r} was heard as {heard}")
    return False


def false_wakes(model: LocalSpeechModel, phrase: str, entries: Sequence[dict]) -> tuple[int, list]:
    """The number of turns in the recordings, and those that woke it. An entry also has a `path`."""
    texts = [
        turn.text
        for entry in entries
        for turn in turns(
            model,
            read_samples(entry["path"]),
            language=entry["language"] or "en",
            wake_phrase=phrase,
        )
    ]
    return len(texts), [text for text in texts if after_phrase(text, phrase) is not None]


def entries_of(*folders: str) -> list[dict]:
    return [
        entry | {"path": corpus.corpus_folder() / folder / entry["audio"]}
        for folder in folders
        for entry in corpus.read_manifest(folder)
    ]


def near_wakes(model: LocalSpeechModel) -> Iterator[str]:
    for voice in VOICES:
        for text in _NEAR_MISSES:
            for turn in turns(model, spoken(text, voice), wake_phrase="hey computer"):
                if after_phrase(turn.text, "hey computer") is not None:
                    yield f"{voice}: {text!r} was heard as {turn.text!r}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("part", choices=["false", "near", *PHRASES])
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--phrase", default="hey computer", help="for false wakes")
    parser.add_argument("--folders", nargs="+", default=["english", "longform"])
    options = parser.parse_args()
    model = Loader().speech(options.model, Placement(threads=options.threads))
    if options.part == "false":
        count, wakes = false_wakes(model, options.phrase, entries_of(*options.folders))
        print(f"{len(wakes)} false wakes in {count} turns", *wakes, sep="\n")
        return
    if options.part == "near":
        wakes = list(near_wakes(model))
        print(f"{len(wakes)} of {len(VOICES) * len(_NEAR_MISSES)} woke it", *wakes, sep="\n")
        return
    caught = {phrase: dict.fromkeys(VOICES, 0) for phrase in PHRASES[options.part]}
    for voice in VOICES:
        for phrase, text in utterances(options.part):
            caught[phrase][voice] += is_caught(model, phrase, text, voice)
    rows = [[phrase, *map(str, counts.values())] for phrase, counts in caught.items()]
    print(markdown_table([f"Caught, of {len(_FORMS)}", *VOICES], rows))
    total = sum(sum(counts.values()) for counts in caught.values())
    print(f"{total} of {len(caught) * len(VOICES) * len(_FORMS)}")


if __name__ == "__main__":
    main()
