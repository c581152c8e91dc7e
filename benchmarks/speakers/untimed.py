"""What estimating word times is worth, for a model that gives one untimed segment for each window.

Parakeet's text, joined into such segments, stands in for that model's.
"""

from collections.abc import Sequence
from dataclasses import replace

from benchmarks import command_line, report
from benchmarks.speakers import conversations
from benchmarks.speakers.labelling import diarize, load_networks, transcript
from benchmarks.speakers.scoring import word_speakers
from wakeful.loading import Placement
from wakeful.speech.results import Segment
from wakeful.speech.speaker_words import with_speakers
from wakeful.speech.untimed_words import with_estimated_speakers

_WINDOW_SECONDS = 20


def untimed(segments: Sequence[Segment]) -> list[Segment]:
    windows: list[Segment] = []
    for segment in segments:
        text = "".join(f" {word.word.strip()}" for word in segment.words)
        if windows and segment.end - windows[-1].start <= _WINDOW_SECONDS:
            windows[-1] = replace(windows[-1], end=segment.end, text=windows[-1].text + text)
        else:
            windows.append(Segment(segment.start, segment.end, text))
    return windows


def main() -> None:
    networks, rows = load_networks(Placement()), []
    for conversation in filter(lambda each: each.texts, conversations.meetings()):
        timed, turns = transcript(conversation), diarize(networks, conversation.blocks)
        words = [word for segment in timed for word in segment.words]
        rows.append([conversation.name])
        for label in (with_speakers, with_estimated_speakers):
            speakers = [s.speaker for s in label(untimed(timed), turns) for _ in s.text.split()]
            found = [replace(w, speaker=s) for w, s in zip(words, speakers, strict=True)]
            rows[-1].append(f"{100 - word_speakers(found, conversation.texts).percent:.1f}")
    print(report.markdown_table(["Words right, %", "Whole windows", "Estimated times"], rows))


if __name__ == "__main__":
    command_line.run(main)
