"""faster-whisper, llama.cpp and Piper in one process, each streaming into the next.

It runs in the peers' environment, so it imports nothing of Wakeful's. Each line of its input names
a question's samples. It answers with the seconds from then to each stage's first result.
"""

import ctypes
import json
import re
import sys
import time
from collections.abc import Iterator
from pathlib import Path

import llama_cpp as llama
import numpy as np
import onnxruntime
from faster_whisper import WhisperModel
from piper import PiperConfig, PiperVoice
from tokenizers import Tokenizer

from benchmarks.adapters.llama_cpp import open_context

_CONTEXT = 2048
# A short first clause is the cascade's best setting too.
_FIRST_CLAUSE = re.compile(r".*?[.,;:!?](?=\s)|(\S+\s+){4}\S+(?=\s)")


class Chat:
    """Greedy, and with the whole conversation kept in llama.cpp's cache."""

    def __init__(self, settings: dict) -> None:
        self._max_tokens = settings["max_tokens"]
        self._codec = Tokenizer.from_file(settings["tokenizer"])
        self._engine, self._size = open_context(
            settings["llm"], settings["threads"], _CONTEXT, settings["llama"]
        )
        self._feed(self._encode(f"<|im_start|>system\n{settings['system']}"))

    def _encode(self, text: str) -> list[int]:
        return self._codec.encode(text, add_special_tokens=False).ids

    def _feed(self, tokens: list[int]) -> int:
        array = (ctypes.c_int32 * len(tokens))(*tokens)
        if status := llama.llama_decode(
            self._engine, llama.llama_batch_get_one(array, len(tokens))
        ):
            raise RuntimeError(f"llama_decode failed with {status}")
        logits = llama.llama_get_logits_ith(self._engine, -1)
        return int(np.ctypeslib.as_array(logits, (self._size,)).argmax())

    def answer(self, question: str) -> Iterator[str]:
        """The text so far, after each token."""
        turn = f"<|im_end|>\n<|im_start|>user\n{question}<|im_end|>\n<|im_start|>assistant\n"
        token, tokens = self._feed(self._encode(turn)), []
        while token != self._codec.token_to_id("<|im_end|>") and len(tokens) < self._max_tokens:
            tokens.append(token)
            yield self._codec.decode(tokens)
            token = self._feed([token])


def load_voice(path: str, threads: int) -> PiperVoice:
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    options.add_session_config_entry("session.force_spinning_stop", "1")
    config = PiperConfig.from_dict(json.loads(Path(f"{path}.json").read_bytes()))
    return PiperVoice(onnxruntime.InferenceSession(path, options), config)


def main() -> None:
    settings = json.loads(sys.argv[1])
    threads = settings["threads"]
    whisper = WhisperModel(settings["whisper"], "cpu", compute_type="int8", cpu_threads=threads)
    chat, voice = Chat(settings), load_voice(settings["voice"], threads)
    decoding = {"beam_size": 1, "temperature": 0, "without_timestamps": True, "language": "en"}
    for line in sys.stdin:
        samples, start = np.load(line.strip()), time.perf_counter()
        question = "".join(part.text for part in whisper.transcribe(samples, **decoding)[0])
        times = {"transcript": time.perf_counter() - start}
        written, text = chat.answer(question.strip()), ""
        for text in written:
            times.setdefault("first token", time.perf_counter() - start)
            if found := _FIRST_CLAUSE.match(text):
                text = found[0]
                break
        list(voice.synthesize(text or "Sorry."))
        times["first sound"] = time.perf_counter() - start
        list(written)
        print(json.dumps(times), flush=True)


if __name__ == "__main__":
    main()
