"""Parakeet TDT as the files that onnx-asr loads for NeMo's TDT models, in f32 and dynamic int8.

This export does less work than NeMo's. It takes one window at a time and so has no masks, its 1x1
convolutions are matrix products, and its positions are projected beforehand.
"""

import json
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

import onnx
import torch
from onnxruntime.quantization import QuantType, quantize_dynamic
from torch import Tensor, nn
from transformers import AutoTokenizer, ParakeetForTDT, PretrainedConfig

MOST_ROWS = 376  # a window of 30 s


class Convolution(nn.Module):
    """A block's convolution module, in the forms that ONNX Runtime has fast kernels for."""

    def __init__(self, original: nn.Module) -> None:
        super().__init__()
        self.widen = _as_linear(original.pointwise_conv1)
        self.depthwise = nn.utils.fuse_conv_bn_eval(original.depthwise_conv, original.norm)
        self.narrow = _as_linear(original.pointwise_conv2)

    def forward(self, rows: Tensor, attention_mask: None) -> Tensor:
        image = nn.functional.glu(self.widen(rows)).transpose(1, 2)[:, :, None]
        taps, bias = self.depthwise.weight[:, :, None], self.depthwise.bias
        padding = (0, *self.depthwise.padding)
        image = nn.functional.conv2d(image, taps, bias, 1, padding, 1, self.depthwise.groups)
        return self.narrow(nn.functional.silu(image.squeeze(2).transpose(1, 2)))


def _as_linear(pointwise: nn.Conv1d) -> nn.Linear:
    linear = nn.Linear(pointwise.in_channels, pointwise.out_channels, device="meta")
    linear.weight, linear.bias = nn.Parameter(pointwise.weight[:, :, 0]), pointwise.bias
    return linear


class PositionTable(nn.Module):
    """Stands in for a projection of the positions: the middle rows of its longest result."""

    def __init__(self, table: Tensor) -> None:
        super().__init__()
        self.table = nn.Buffer(table)

    def forward(self, positions: Tensor) -> Tensor:
        margin = MOST_ROWS - 1 - positions.shape[1] // 2
        return self.table[:, margin : margin + positions.shape[1]]


class Encoder(nn.Module):
    def __init__(self, model: ParakeetForTDT) -> None:
        super().__init__()
        self.encoder, self.projector = model.encoder, model.encoder_projector
        positions = self.encoder.encode_positions(torch.empty(1, MOST_ROWS, 0))
        for layer in self.encoder.layers:
            layer.conv = Convolution(layer.conv)
            attention = layer.self_attn
            attention.relative_k_proj = PositionTable(attention.relative_k_proj(positions))

    def forward(self, mel: Tensor, length: Tensor) -> tuple[Tensor, Tensor]:
        rows = self.encoder(mel[:, :, : length[0]].transpose(1, 2)).last_hidden_state
        return self.projector(rows).transpose(1, 2), torch.zeros_like(length) + rows.shape[1]


def predict(
    decoder: nn.Module, token: Tensor, hidden: Tensor, cell: Tensor
) -> tuple[Tensor, tuple[Tensor, Tensor]]:
    """One step of the prediction network, projected for the joint network, and its next state."""
    output, state = decoder.lstm(decoder.embedding(token), (hidden, cell))
    return decoder.decoder_projector(output), state


class DecoderJoint(nn.Module):
    def __init__(self, model: ParakeetForTDT) -> None:
        super().__init__()
        self.decoder, self.joint = model.decoder, model.joint

    def forward(
        self, row: Tensor, token: Tensor, length: Tensor, hidden: Tensor, cell: Tensor
    ) -> tuple[Tensor, ...]:
        """onnx-asr always gives `length`, and an input that no output uses would be dropped."""
        prediction, state = predict(self.decoder, token, hidden, cell)
        return self.joint(prediction, row.transpose(1, 2)), *state, length + 0


def export(
    module: nn.Module, inputs: dict[str, Tensor], outputs: list[str], stem: Path, **options: object
) -> None:
    with TemporaryDirectory(dir=stem.parent) as folder:
        torch.onnx.export(
            module.eval(),
            tuple(inputs.values()),
            scattered := f"{folder}/model.onnx",
            input_names=list(inputs),
            output_names=outputs,
            opset_version=17,
            dynamo=False,
            **options,
        )
        graph = onnx.load(scattered)
    onnx.save(graph, f"{stem}.onnx", save_as_external_data=True, location=f"{stem.name}.onnx.data")
    quantize(stem)


def quantize(stem: Path) -> None:
    # Without VNNI, ONNX Runtime's 16-bit sums saturate on full 8-bit weights, and the text is lost.
    flags = Path("/proc/cpuinfo").read_text() if sys.platform == "linux" else ""
    quantize_dynamic(
        f"{stem}.onnx",
        f"{stem}.int8.onnx",
        op_types_to_quantize=["MatMul", "LSTM"],
        per_channel=True,
        reduce_range="avx2" in flags and "vnni" not in flags,
        weight_type=QuantType.QInt8,
    )


def write_vocabulary(checkpoint: Path, target: Path, blank: int) -> None:
    tokens = AutoTokenizer.from_pretrained(checkpoint).convert_ids_to_tokens(range(blank))
    lines = (f"{token} {number}\n" for number, token in enumerate([*tokens, "<blk>"]))
    target.write_text("".join(lines), encoding="utf-8")


def load_checkpoint(checkpoint: Path, config: PretrainedConfig | None = None) -> ParakeetForTDT:
    return ParakeetForTDT.from_pretrained(
        checkpoint, config=config, attn_implementation="eager", dtype="float32"
    )


@torch.no_grad()
def write_files(model: ParakeetForTDT, checkpoint: Path, target: Path) -> None:
    config, one = model.config, torch.tensor([1])
    mels, width = config.encoder_config.num_mel_bins, config.decoder_hidden_size
    target.mkdir()
    (target / "config.json").write_text(json.dumps({"features_size": mels}))
    write_vocabulary(checkpoint, target / "vocab.txt", config.blank_token_id)
    export(
        DecoderJoint(model),
        {"encoder_outputs": torch.zeros(1, width, 1), "targets": one[None], "target_length": one}
        | {f"input_states_{n}": torch.zeros(config.num_decoder_layers, 1, width) for n in (1, 2)},
        ["outputs", "output_states_1", "output_states_2", "prednet_lengths"],
        target / "decoder_joint-model",
    )
    export(
        Encoder(model),
        {"audio_signal": torch.zeros(1, mels, 101), "length": 100 * one},
        ["outputs", "encoded_lengths"],
        target / "encoder-model",
        dynamic_axes={"audio_signal": {2: "frames"}, "outputs": {2: "rows"}},
    )


def convert(checkpoint: Path, target: Path) -> None:
    write_files(load_checkpoint(checkpoint), checkpoint, target)


if __name__ == "__main__":
    convert(*map(Path, sys.argv[1:]))
