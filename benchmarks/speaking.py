"""How well our recognisers understand a voice, and how soon it starts and how fast it goes.

python -m benchmarks.speaking [--voice NAME] [--model base] [--corpus 60]
"""

import argparse
import io
import statistics
import time

import numpy as np

import wakeful
from benchmarks import corpus
from benchmarks.scoring import score, total
from wakeful.api.loader import Loader
from wakeful.audio.encoding import FORMATS, write_sound
from wakeful.loading import Placement
from wakeful.voice.clauses import clauses, sentences
from wakeful.voice.reading import spoken

# Answers such as an assistant gives. A language model wrote them.
TEXT = """\
The capital of France is Paris, and about two million people live there.
I have turned off the lights in the kitchen and locked the front door.
Tomorrow will be cloudy in the morning, with a chance of rain after lunch.
Your next meeting starts in twenty minutes, so you should leave soon.
Plants use sunlight to turn water and carbon dioxide into sugar.
I am sorry, but I could not find that song in your library.
To make an omelette, beat three eggs and cook them slowly in butter.
The moon looks bright because it reflects the light of the sun.
There are four things on your shopping list, including bread and coffee.
Would you like me to set an alarm for the same time every day?
The train to the airport leaves from the second platform.
Regular exercise is good for your heart, and it can help you sleep.
"""


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--voice")
    parser.add_argument("--model", default="base")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--corpus", type=int, help="read so many of english/'s transcripts instead")
    given = parser.parse_args()
    texts = TEXT.splitlines()
    if given.corpus:
        recordings = corpus.transcribed("english")
        chosen = np.random.default_rng(0).choice(len(recordings), given.corpus, replace=False)
        texts = [f"{recordings[index].text.capitalize()}." for index in chosen]
    voice = Loader().voice(given.voice, Placement(threads=given.threads))
    transcriber = wakeful.Transcriber(given.model, threads=given.threads)
    scores, delays, work_seconds, sound_seconds = {"whole": [], "streamed": []}, [], 0.0, 0.0
    for text in texts:
        for way, cut in ("whole", sentences(text)), ("streamed", clauses([text])):
            began, blocks = time.perf_counter(), spoken(voice, cut)
            first = next(blocks)
            delays += [time.perf_counter() - began] if way == "streamed" else []
            samples = np.concatenate([first, *blocks])
            work_seconds += time.perf_counter() - began
            sound_seconds += len(samples) / voice.rate
            file = io.BytesIO()
            write_sound([samples], voice.rate, FORMATS["wav"], file)
            heard = transcriber.transcribe(io.BytesIO(file.getvalue()), language="en")
            scores[way].append(score(text, heard.text))
    for way, each in scores.items():
        print(f"WER, {way}: {total(each).percent:.1f}% of {total(each).units} words")
    print(f"From a first clause to its sound: median {1000 * statistics.median(delays):.0f} ms")
    print(f"Synthesis: {sound_seconds / work_seconds:.1f} times real time")


if __name__ == "__main__":
    main()
