"""llama.cpp, through the C interface that llama-cpp-python exposes."""

import ctypes
from collections.abc import Iterator

import llama_cpp as llama
import numpy as np

from benchmarks.adapters import Generate, Settings

_SILENT = llama.llama_log_callback(lambda *_: None)


def open_context(model: str, threads: int, context: int, settings: Settings) -> tuple[object, int]:
    """A context, and the size of its vocabulary."""
    llama.llama_log_set(_SILENT, None)
    llama.llama_backend_init()
    path = f"{model}/{settings['format']}.gguf".encode()
    if not (weights := llama.llama_model_load_from_file(path, llama.llama_model_default_params())):
        raise RuntimeError(f"llama.cpp cannot load {path!r}")
    options = llama.llama_context_default_params()
    options.n_ctx = options.n_batch = context
    options.n_ubatch = settings["ubatch"]
    options.n_threads = options.n_threads_batch = threads
    options.flash_attn_type = int(settings["flash_attn"])
    engine = llama.llama_init_from_model(weights, options)
    return engine, llama.llama_vocab_n_tokens(llama.llama_model_get_vocab(weights))


def load(model: str, threads: int, context: int, settings: Settings) -> Generate:
    engine, size = open_context(model, threads, context, settings)

    def generate(tokens: list[int], count: int) -> Iterator[int]:
        llama.llama_memory_clear(llama.llama_get_memory(engine), False)
        for _ in range(count):
            array = (ctypes.c_int32 * len(tokens))(*tokens)
            if status := llama.llama_decode(engine, llama.llama_batch_get_one(array, len(tokens))):
                raise RuntimeError(f"llama_decode failed with {status}")
            logits = np.ctypeslib.as_array(llama.llama_get_logits_ith(engine, -1), (size,))
            yield from (tokens := [int(logits.argmax())])

    return generate
