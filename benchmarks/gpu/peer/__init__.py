"""transformers, in two forms. Both are in f16 with SDPA, and make their features on the GPU.

*Generate* is its own `generate`, with compiled encoder layers and, where it has one, a static
cache, which makes it compile its step. *Loop* is our own loop over its modules, as an expert would
deploy them: compiled, and in CUDA graphs that choose each token without a visit to the host.
"""

from pathlib import Path

import torch
import transformers

from benchmarks.gpu.jobs import Job, Setup
from benchmarks.gpu.peer import compiling
from benchmarks.gpu.peer.chunks import speech_jobs
from benchmarks.gpu.peer.language import decoding_jobs
from benchmarks.gpu.peer.parakeet import PeerParakeet
from benchmarks.gpu.peer.whisper import PeerWhisper

_SPEECH = {
    "parakeet_tdt": ("ParakeetForTDT", PeerParakeet),
    "whisper": ("WhisperForConditionalGeneration", PeerWhisper),
}


def load_jobs(model_type: str, folder: Path, setup: Setup) -> list[Job]:
    torch.set_grad_enabled(False)
    transformers.logging.set_verbosity_error()
    transformers.logging.disable_progress_bar()
    is_cpu = setup.device == "torch:cpu"
    class_name, make_peer = _SPEECH.get(model_type, ("AutoModelForCausalLM", None))
    model, found = getattr(transformers, class_name).from_pretrained(
        folder,
        dtype=torch.float32 if is_cpu else torch.float16,
        attn_implementation="sdpa",
        output_loading_info=True,
    )
    if missing := [key for key in found["missing_keys"] if "num_batches_tracked" not in key]:
        raise ValueError(f"the checkpoint lacks {min(missing)}")
    model = model.requires_grad_(False).to("cpu" if is_cpu else "cuda")
    if make_peer:
        return speech_jobs(make_peer(model, folder), setup)
    return decoding_jobs(model, setup)


def settle() -> list[str]:
    """Leaves the memory that warming up took to the other workers, and says what went wrong."""
    torch.cuda.empty_cache()
    return compiling.setbacks()
