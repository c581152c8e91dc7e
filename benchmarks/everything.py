"""Runs the benchmarks for two cores, in turn. Each step's output is kept in a folder."""

import argparse
import shlex
import subprocess
import sys
import time
from pathlib import Path

from benchmarks import command_line, corpus
from benchmarks.environments import REPOSITORY
from benchmarks.workspace import BenchmarkError, progress

# Which of these two peers is the fastest depends on the processor and the model.
_FASTEST = "--engines wakeful faster-whisper-batched openvino"
_RECORDING = f"benchmarks.speed --short-clips 0 {_FASTEST}"
_POOLING = "benchmarks.accuracy --groups short --engines wakeful wakeful:pooled_padding=False"
_LANGUAGE = "benchmarks.language --engines wakeful llama.cpp-Q8_0"
_NO_FLASH = "llama.cpp-Q8_0:flash_attn=False"
_FOUR_BITS = "wakeful-int4 llama.cpp-Q4_0"
_SMOL = "HuggingFaceTB/SmolLM2-{}-Instruct".format
_PARAKEET = "--model parakeet"
_TEST = "pytest -q -s -m 'corpus or comparison or slow'"

# The arguments of `python -m`.
STEPS = {
    "base": f"{_RECORDING} --json {{folder}}/base.json",
    "short-clips": f"benchmarks.speed --runs 1 {_FASTEST}",
    "accuracy": "benchmarks.accuracy --per-file --groups recording,chapters,longform,multilingual",
    "rotations": "benchmarks.accuracy --per-file --groups rotations "
    "--engines wakeful faster-whisper-batched",
    "shifts": "benchmarks.accuracy --groups shifts",
    "conversation": "benchmarks.accuracy --groups conversation,conversation-shifts",
    "subtitles": "benchmarks.subtitles",
    "dictation": "benchmarks.dictation",
    "robustness": "benchmarks.robustness --utterances 40",
    "smol": f"{_LANGUAGE} {_NO_FLASH} {_FOUR_BITS} pytorch --new 48",
    "stages": "wakeful bench --model base --language en {recording}",
    "stages-text": f"wakeful bench --model {_SMOL('135M')}",
    **{
        f"speakers-{table}": f"benchmarks.speakers {table}"
        for table in ("meetings", "joined", "names", "rules", "senko", "speed", "lengths")
    },
    "speaker-networks": "benchmarks.speakers.networks",
    "interfaces": "benchmarks.interfaces",
    "base-interfaces": "benchmarks.interfaces --model base --case-seconds 3",
    "start-up": "benchmarks.start_up --say",
    "parakeet": f"benchmarks.speed {_PARAKEET} --engines wakeful onnx-asr-int8 sherpa-onnx-int8",
    "parakeet-int7": f"benchmarks.speed {_PARAKEET} --engines wakeful wakeful:isa=avx512_vnni",
    "parakeet-peers": f"benchmarks.speed {_PARAKEET} --runs 1 --short-clips 6 --engines all",
    "parakeet-int8": f"benchmarks.accuracy {_PARAKEET} --engines wakeful wakeful:precision=f32 "
    "--groups english,short,longform,european,conversation,recording",
    "parakeet-stages": f"wakeful bench {_PARAKEET} {{recording}}",
    "turbo-stages": "wakeful bench --model turbo --language en {recording}",
    "parakeet-start-up": f"benchmarks.start_up {_PARAKEET}",
    "parakeet-lengths": f"benchmarks.scaling lengths {_PARAKEET} --minutes 20 200",
    "parakeet-live": f"benchmarks.live words {_PARAKEET}",
    "parakeet-live-cost": f"benchmarks.live cost {_PARAKEET}",
    "parakeet-tests": f"{_TEST} tests/recognizers/parakeet -k 'word_times or the_encoder'",
    "peers": "benchmarks.speed --runs 1 --short-clips 6 --engines all",
    "tiny": f"{_RECORDING} --model tiny --runs 3",
    "small": f"{_RECORDING} --model small --runs 1",
    "turbo": f"{_RECORDING} --model turbo",
    "turbo-short-clips": "benchmarks.speed --model turbo --runs 0 "
    "--engines wakeful wakeful:pooled_padding=False",
    "beam": "benchmarks.speed --short-clips 0 --beam-size 5 --runs 2 "
    "--engines wakeful faster-whisper-batched",
    "beam-rotations": "benchmarks.accuracy --per-file --groups rotations --beam-size 5 "
    "--engines wakeful faster-whisper-batched",
    "int8": "benchmarks.accuracy --groups english,short,multilingual "
    "--engines wakeful wakeful:precision=f32",
    "int8-rotations": "benchmarks.accuracy --groups rotations "
    "--engines wakeful wakeful:precision=f32",
    **{f"pooling-{size}": f"{_POOLING} --model {size}" for size in ("tiny", "base", "small")},
    "lengths": "benchmarks.scaling lengths --minutes 20 600",
    "threads": "benchmarks.scaling threads --seconds 492 --runs 3",
    "techniques": "benchmarks.techniques",
    "repairs": "benchmarks.repairs",
    "parakeet-repairs": f"benchmarks.repairs {_PARAKEET}",
    "auto-repairs": "benchmarks.repairs --model auto --groups words multilingual nonspeech",
    "language-changes": "benchmarks.language_changes",
    "edges": "benchmarks.edges",
    "choice": "benchmarks.choice",
    "smol-long": f"{_LANGUAGE} --prompt 4096 --new 16",
    "smol-360m": f"{_LANGUAGE} {_NO_FLASH} {_FOUR_BITS} pytorch --model {_SMOL('360M')} "
    "--runs 3 --new 24",
    "qwen": f"{_LANGUAGE} {_NO_FLASH} {_FOUR_BITS} pytorch --model qwen1.5-1.8b --new 12",
    "lfm2": f"{_LANGUAGE} {_FOUR_BITS} pytorch --model lfm2-1.2b --runs 1 --new 12",
    "lfm2-audio": "benchmarks.lfm2_audio",
    "lfm2-audio-errors": "pytest -q -s -m lfm2_audio -k int8",
    "second-turn": "benchmarks.second_turn --runs 3",
    "schemas": "benchmarks.schemas validity",
    "schemas-speed": "benchmarks.schemas speed",
    "home-commands": "benchmarks.home_commands",
    "tool-cache": "benchmarks.tool_cache",
    "feed-forward": "benchmarks.feed_forward",
    "divergence": "benchmarks.divergence",
    "scheduling": "benchmarks.scheduling",
    "host-rates": "benchmarks.host_rates",
    "xdna-outlook": "benchmarks.xdna_outlook",
    "daemon": "benchmarks.daemon",
    "abuse": "benchmarks.abuse",
    "spoken-answers": "benchmarks.spoken_answers",
    "speaking": "benchmarks.speaking",
    "echo": "benchmarks.echo --turns 15",
    **{f"turn-ends-{part}": f"benchmarks.turn_ends {part}" for part in ("english", "requests")},
    **{f"wakes-{part}": f"benchmarks.wakes {part}" for part in ("held-out", "false", "near")},
    "live-words": "benchmarks.live words",
    "live-answers": "benchmarks.live answers",
    "word-times": f"{_TEST} tests/recognizers/whisper/test_real_speech.py -k word_times",
    "encoder-error": f"{_TEST} tests/recognizers/whisper -k 'test_real_weights and (23 or turbo)'",
    "logits-error": f"{_TEST} tests/models -k 'weights and Smol'",
    **{f"outliers-{n}": f"benchmarks.outliers --model {_SMOL(n)}" for n in ("135M", "360M")},
    "soak": "benchmarks.soak",
    "live-hour": "benchmarks.live hour --pace 6",
    "narrow-formats": f"{_TEST} tests/backends/test_xdna.py -k as_accurate_as_f32",
}


def run_step(name: str, folder: Path) -> bool:
    places = {"folder": folder, "recording": corpus.benchmark_recording().path}
    arguments = [word.format(**places) for word in shlex.split(STEPS[name])]
    start, partial = time.monotonic(), folder / f"{name}.partial"
    with partial.open("wb") as output, (folder / f"{name}.log").open("wb") as log:
        command = [sys.executable, "-m", *arguments]
        status = subprocess.call(command, cwd=REPOSITORY, stdout=output, stderr=log)
    if not status:
        partial.replace(folder / f"{name}.txt")
    progress(f"{name}: {'failed' if status else 'done'} in {time.monotonic() - start:.0f} s")
    return not status


def main() -> None:
    parser = argparse.ArgumentParser(prog="python -m benchmarks.everything", description=__doc__)
    parser.add_argument("folder", type=Path, help="a step that is already there is not run again")
    parser.add_argument("--only", nargs="+", choices=STEPS, default=list(STEPS), metavar="STEP")
    options = parser.parse_args()
    (folder := options.folder.resolve()).mkdir(parents=True, exist_ok=True)
    left = (name for name in options.only if not (folder / f"{name}.txt").exists())
    if failed := [name for name in left if not run_step(name, folder)]:
        raise BenchmarkError(f"{', '.join(failed)} failed; their logs are in {folder}")


if __name__ == "__main__":
    command_line.run(main)
