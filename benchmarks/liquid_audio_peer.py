"""Drives `liquid-audio`, the package of LFM2.5-Audio's authors, in an environment of its own.

write FOLDER                     random weights, for the small files that are there
trace SOUNDS.npz FOLDER...       the same, and then what it computes, as trace.npz in each
time FOLDER SOUND.npy DTYPE THREADS FRAMES RUNS
"""

import json
import sys
import time
from pathlib import Path

import numpy as np
import torch
from liquid_audio import (
    ChatState,
    LFM2AudioDetokenizer,
    LFM2AudioModel,
    LFM2AudioProcessor,
    LFMModality,
)
from liquid_audio.model import lfm2_audio
from safetensors.torch import save_file, save_model
from transformers import Lfm2Config

SYSTEM_PROMPT = "Respond with interleaved text and audio."
TRACED_STEPS = 40


def _randomise(model: torch.nn.Module, seed: int) -> None:
    """Activations stay near 1, and no norm or bias is trivial."""
    torch.manual_seed(seed)
    for name, tensor in model.state_dict().items():
        if name.endswith(("istft.window", "offsets", "loss_weights", "batches_tracked")):
            continue
        if tensor.ndim > 1:
            tensor.normal_(0, tensor[0].numel() ** -0.5)
        elif name.endswith("running_var"):
            tensor.uniform_(0.5, 2)
        else:
            tensor.normal_(float(name.endswith("weight")), 0.2)


def write(folder: Path, favours_controls: bool = False) -> None:
    config = json.loads((folder / "config.json").read_text())
    sections = {
        "lfm": Lfm2Config,
        "encoder": lfm2_audio.ConformerEncoderConfig,
        "depthformer": lfm2_audio.DepthformerConfig,
    }
    config |= {name: kind(**config[name]) for name, kind in sections.items()}
    torch.set_default_dtype(torch.bfloat16)
    model = LFM2AudioModel(lfm2_audio.LFM2AudioConfig(**config))
    torch.set_default_dtype(torch.float32)
    _randomise(model, seed=config["lfm"].vocab_size)
    if favours_controls:  # so that a short greedy reply opens and closes its text and its sound
        model.lfm.embed_tokens.weight[128] *= 3.5
        model.lfm.embed_tokens.weight[130] *= 1.7
        model.depth_embeddings[0].to_logits.weight[2048] *= 2.5
    save_model(model, folder / "model.safetensors", {"format": "pt"})
    own = json.loads((folder / "audio_detokenizer/config.json").read_text())
    own["layer_types"] = [kind.replace("sliding", "full") for kind in own["layer_types"]]
    detokenizer = LFM2AudioDetokenizer(Lfm2Config(**own))
    _randomise(detokenizer, seed=1)
    save_file(detokenizer.state_dict(), folder / "audio_detokenizer/model.safetensors")


def _load(folder: Path, dtype: torch.dtype) -> tuple[LFM2AudioModel, LFM2AudioProcessor]:
    torch.nn.Module.cuda = lambda module: module  # its detokenizer's loader assumes a GPU
    model = LFM2AudioModel.from_pretrained(folder, dtype=dtype, device="cpu").eval()
    return model, LFM2AudioProcessor.from_pretrained(folder, device="cpu").eval()


def _begin(processor: LFM2AudioProcessor, dtype: torch.dtype) -> ChatState:
    chat = ChatState(processor, dtype=dtype)
    chat.new_turn("system")
    chat.add_text(SYSTEM_PROMPT)
    chat.end_turn()
    return chat


def _ask(chat: ChatState, samples: np.ndarray) -> None:
    chat.new_turn("user")
    chat.add_audio(torch.from_numpy(samples)[None], 16_000)
    chat.end_turn()
    chat.new_turn("assistant")


def trace(folder: Path, sounds: list[np.ndarray]) -> None:
    """A step's row is its token and seven -1s, or its eight codes."""
    model, processor = _load(folder, torch.float32)
    seen: dict[str, list[torch.Tensor]] = {"encoded": [], "hidden": [], "code_logits": []}
    model.audio_adapter.register_forward_hook(lambda _, __, y: seen["encoded"].append(y))
    model.lfm.register_forward_hook(lambda _, __, y: seen["hidden"].append(y[0][0, -1]))
    for book in model.depth_embeddings:
        book.to_logits.register_forward_hook(lambda _, __, y: seen["code_logits"].append(y))
    found = {}
    for mode in ("sequential", "interleaved"):
        chat = _begin(processor, torch.float32)
        for turn, samples in enumerate(sounds):
            _ask(chat, samples)
            steps = list(getattr(model, f"generate_{mode}")(**chat, max_new_tokens=TRACED_STEPS))
            steps = [step for step in steps if step.tolist() != [7]]
            text = torch.tensor([[int(step) for step in steps if len(step) == 1]], dtype=torch.long)
            codes = torch.tensor([s.tolist() for s in steps if len(s) > 1]).long().reshape(-1, 8)
            kinds = [LFMModality.TEXT if len(s) == 1 else LFMModality.AUDIO_OUT for s in steps]
            chat.append(text, codes.T, torch.tensor(kinds, dtype=torch.long))
            chat.end_turn()
            hidden, audible = torch.stack(seen["hidden"]), codes[(codes < 2048).all(dim=1)]
            own = {
                "steps": np.array([[*step.tolist(), *[-1] * 7][:8] for step in steps]),
                "encoded": seen["encoded"][0],  # of all the turns so far
                "hidden": hidden,
                "logits": hidden @ model.lfm.embed_tokens.weight.T,
                "code_logits": np.array([row.numpy() for row in seen["code_logits"]]),
                "samples": processor.decode(audible.T[None])[0] if len(audible) else [],
            }
            found |= {f"{mode} {turn} {name}": np.asarray(array) for name, array in own.items()}
            for rows in seen.values():
                rows.clear()
    np.savez(folder / "trace.npz", **found)


def timed(folder: Path, samples: np.ndarray, dtype: torch.dtype, frames: int, runs: int) -> None:
    """It is charged for making only the first frame into sound."""
    model, processor = _load(folder, dtype)
    processor.decode(torch.zeros((1, 8, 1), dtype=torch.long))
    for run in range(runs + 1):  # the first warms it up
        chat, times = _begin(processor, dtype), []
        start = time.perf_counter()
        _ask(chat, samples)
        sampling = {"audio_temperature": 1.0, "audio_top_k": 4}
        for step in model.generate_interleaved(**chat, max_new_tokens=10 * frames, **sampling):
            if len(step) > 1:
                if not times:
                    processor.decode(step.clamp(max=2047)[None, :, None])
                times.append(time.perf_counter() - start)
            if len(times) > (frames if run else 0):
                break
        if run:
            print(json.dumps(times))


def main(command: str, *arguments: str) -> None:
    torch.set_grad_enabled(False)
    if command == "write":
        write(Path(arguments[0]))
    elif command == "trace":
        for folder in map(Path, arguments[1:]):
            write(folder, favours_controls=True)
            trace(folder, list(np.load(arguments[0]).values()))
    else:
        folder, sound, dtype, threads, frames, runs = arguments
        torch.set_num_threads(int(threads))
        timed(Path(folder), np.load(sound), getattr(torch, dtype), int(frames), int(runs))


if __name__ == "__main__":
    main(*sys.argv[1:])
