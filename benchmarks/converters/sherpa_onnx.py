"""Parakeet TDT as the files that sherpa-onnx loads for NeMo's transducers, in dynamic int8.

The encoder and the tokens are those of the `onnx_asr` export, whose folder is the third argument.
sherpa-onnx passes inputs and reads outputs by position, so their order matters and no name does.
"""

import shutil
import sys
from pathlib import Path

import onnx
import torch
from torch import Tensor, nn
from transformers import ParakeetForTDT, ParakeetTDTConfig

from benchmarks.converters.onnx_asr import export, load_checkpoint, predict


class Decoder(nn.Module):
    def __init__(self, model: ParakeetForTDT) -> None:
        super().__init__()
        self.decoder = model.decoder

    def forward(
        self, token: Tensor, length: Tensor, hidden: Tensor, cell: Tensor
    ) -> tuple[Tensor, ...]:
        prediction, state = predict(self.decoder, token, hidden, cell)
        return prediction, length + 0, *state


class Joiner(nn.Module):
    def __init__(self, model: ParakeetForTDT) -> None:
        super().__init__()
        self.joint = model.joint

    def forward(self, row: Tensor, prediction: Tensor) -> Tensor:
        return self.joint(prediction, row.transpose(1, 2))


def write_encoder(source: Path, target: Path, config: ParakeetTDTConfig) -> None:
    """sherpa-onnx reads the whole model's description from the encoder's metadata."""
    description = {
        "vocab_size": config.blank_token_id,  # the blank is last, and is not counted
        "feat_dim": config.encoder_config.num_mel_bins,
        "normalize_type": "per_feature",
        "subsampling_factor": config.encoder_config.subsampling_factor,
        "pred_rnn_layers": config.num_decoder_layers,
        "pred_hidden": config.decoder_hidden_size,
        "url": "parakeet-tdt",  # durations are decoded only if this contains "tdt"
    }
    graph = onnx.load(source)
    onnx.helper.set_model_props(graph, {key: str(value) for key, value in description.items()})
    onnx.save(graph, target)


@torch.no_grad()
def convert(checkpoint: Path, target: Path, onnx_asr_folder: Path) -> None:
    model = load_checkpoint(checkpoint)
    config, one = model.config, torch.tensor([1], dtype=torch.int32)
    width = config.decoder_hidden_size
    target.mkdir()
    shutil.copyfile(onnx_asr_folder / "vocab.txt", target / "tokens.txt")
    export(
        Decoder(model),
        {"token": one[None], "length": one}
        | {name: torch.zeros(config.num_decoder_layers, 1, width) for name in ("hidden", "cell")},
        ["prediction", "next_length", "next_hidden", "next_cell"],
        target / "decoder",
    )
    export(
        Joiner(model),
        {"row": torch.zeros(1, width, 1), "prediction": torch.zeros(1, 1, width)},
        ["scores"],
        target / "joiner",
    )
    write_encoder(onnx_asr_folder / "encoder-model.int8.onnx", target / "encoder.int8.onnx", config)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
