"""From a question's last word to its answer's first sound, beside a cascade of peers.

`wakeful listen --answer --speak` runs at the real pace in a simulated room, whose loudspeaker has
the latency that Wakeful asks for. The cascade is handed each whole question, as at the moment at
which its end is detected, and is charged nothing for detection or for playing.
"""

import argparse
import json
import os
import subprocess
from pathlib import Path

import numpy as np

from benchmarks import command_line, environments, report
from benchmarks.audio import SAMPLE_RATE
from benchmarks.engines import ENGINES, LANGUAGE_ENGINES
from benchmarks.room import AUDIBLE, Acoustics, Line, converse, resampled
from benchmarks.workspace import BenchmarkError, build_once, progress, work_folder
from wakeful import defaults
from wakeful.api.loader import Loader
from wakeful.api.plans import find_model
from wakeful.assistant.answer import AnswerSettings
from wakeful.voice.piper.downloads import locate_voice

LLM = "HuggingFaceTB/SmolLM2-135M-Instruct"
QUESTIONS = [
    "Hello, who are you?",  # warms both up, and is not counted
    "What is the capital of France?",
    "How many legs does a spider have?",
    "Why is the sky blue?",
    "Tell me a short joke.",
    "Who wrote Romeo and Juliet?",
    "How long should I boil an egg?",
    "Name the largest planet.",
    "Can you recommend a good book?",
    "What do bees make?",
]
_ASKER = "en_US-john-medium"
_MAX_TOKENS = 30
_WORD_LEVEL = 0.02  # of the peak, under which the last word has ended
_MADE = {"transcript": "Paused", "first token": "AnswerText", "sound ready": "AnswerAudio"}
_STAGES = *_MADE, "end detected", "first sound"

Times = dict[str, float]  # in seconds, by stage


def question_file(text: str) -> Path:
    def write(path: Path) -> None:
        voice = Loader().voice(_ASKER)
        samples = resampled(np.concatenate(list(voice.speak(text))), voice.rate, SAMPLE_RATE)
        end = np.flatnonzero(np.abs(samples) > _WORD_LEVEL * np.abs(samples).max())[-1]
        with path.open("wb") as file:
            np.save(file, 0.5 * samples[:end])

    name = "".join(filter(str.isalnum, text))
    return build_once(work_folder() / "questions" / f"{name}.npy", write)


def ours(model: str, threads: int, files: list[Path]) -> tuple[list[Times], int]:
    """Each answer's times from its question's last word, and the number of gaps in them all."""
    flags = f"--model {model} --llm {LLM} --threads {threads} --max-tokens {_MAX_TOKENS}"
    flags += "" if model == "parakeet" else " --language en"
    command = ["listen", "--answer", "--speak", *flags.split()]
    done, log = converse(command, [Line(np.load(file)) for file in files], Acoustics(echo_db=-20))
    audible = np.flatnonzero(np.abs(log.played) > AUDIBLE) / log.rate
    turns, gaps = [], 0
    nexts = [start for start, _ in log.lines[1:]] + [np.inf]
    for (_, end), until in zip(log.lines, nexts, strict=True):
        sound = audible[(audible > end) & (audible < until)]
        if not len(sound):
            raise BenchmarkError(f"a question got no answer:\n{done.stdout}{done.stderr}")
        # Only the last pause's speculative answer is played.
        paused = max(at for at, kind in log.events if kind == "Paused" and at < sound[0])
        firsts = {kind: at - end for at, kind in reversed(log.events) if at >= paused}
        turns.append({stage: firsts[kind] for stage, kind in _MADE.items()})
        turns[-1]["end detected"] = firsts["SpeechStopped"]
        turns[-1]["first sound"] = sound[0] - end
        in_hand = [seconds for at, seconds in log.handed if end < at < until]
        gaps += in_hand[1:].count(0) + sum(sound[0] < at < sound[-1] for at in log.underflows)
    return turns[1:], gaps


def cascade(threads: int, files: list[Path], flash_attention: bool) -> list[Times]:
    llama = LANGUAGE_ENGINES["llama.cpp-Q8_0"]
    settings = {
        "threads": threads,
        "whisper": ENGINES["faster-whisper"].prepare_model("base"),
        "llm": llama.prepare_model(LLM),
        "llama": llama.settings | {"flash_attn": flash_attention},
        "tokenizer": str(find_model(LLM)[0].folder / "tokenizer.json"),
        "system": AnswerSettings().system_message["content"],
        "voice": str(locate_voice(defaults.VOICE)),
        "max_tokens": _MAX_TOKENS,
    }
    done = subprocess.run(
        [environments.CASCADE.python(), "-m", "benchmarks.cascade", json.dumps(settings)],
        input="\n".join(map(str, files)),
        capture_output=True,
        text=True,
        cwd=environments.REPOSITORY,
        env=os.environ | environments.NO_TELEMETRY,
    )
    if done.returncode:
        raise BenchmarkError(f"the cascade failed:\n{done.stderr[-2000:]}")
    turns = map(json.loads, done.stdout.splitlines()[1:])
    return [turn | {"end detected": 0.0, "sound ready": turn["first sound"]} for turn in turns]


def row(name: str, turns: list[Times]) -> list[str]:
    waits = [turn["first sound"] - turn["end detected"] for turn in turns]
    medians = [np.median([turn[stage] for turn in turns]) for stage in _STAGES]
    slowest = max(turn["first sound"] for turn in turns)
    return [name, *(f"{1000 * seconds:,.0f}" for seconds in (*medians, slowest, np.median(waits)))]


def main() -> None:
    parser = argparse.ArgumentParser(
        prog="python -m benchmarks.spoken_answers", description=__doc__
    )
    parser.add_argument("--models", nargs="+", default=["base", "parakeet"])
    parser.add_argument("--threads", type=command_line.at_least(1), default=2)
    parser.add_argument("--runs", type=command_line.at_least(1), default=1)
    options = parser.parse_args()
    files = list(map(question_file, QUESTIONS))
    found: dict[str, list[Times]] = {}
    for _ in range(options.runs):
        for model in options.models:
            turns, gaps = ours(model, options.threads, files)
            progress(f"{model}: {gaps} gaps in {len(turns) + 1} answers")
            found.setdefault(f"Wakeful, {model}", []).extend(turns)
        for flash in (True, False):
            name = f"cascade, {'with' if flash else 'without'} flash attention"
            found.setdefault(name, []).extend(cascade(options.threads, files, flash))
    header = ["Median, in ms", *map(str.capitalize, _STAGES), "Slowest", "From the end detected"]
    print(f"{report.processor()}, {options.threads} threads")
    print(report.markdown_table(header, [row(name, turns) for name, turns in found.items()]))


if __name__ == "__main__":
    command_line.run(main)
