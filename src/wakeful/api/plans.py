"""Where a model's graphs would run, and how quickly by the cost models, without compiling any."""

from dataclasses import replace
from typing import NamedTuple

from wakeful import defaults
from wakeful.api.placement import Placer
from wakeful.api.prefill import plan_prefill, stored_scales
from wakeful.graph.protocols import Modelled
from wakeful.models import language, mel, silero, whisper
from wakeful.models.config import ModelConfig
from wakeful.models.language.decoder import CHUNK
from wakeful.recognizers.whisper.session import alignment_heads
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.runtime.planner import Plan
from wakeful.weights.checkpoint import Checkpoint

_TOKENS_PER_SECOND = 10 / 3  # of speech, assumed: 100 in a window


class Forecast(NamedTuple):
    plans: list[Plan]
    figures: dict[str, float]


def forecast(
    checkpoint: Checkpoint,
    device: str,
    precision: str | None,
    threads: int | None,
    decode_device: str | None,
) -> Forecast:
    is_text = checkpoint.config.get("model_type") != "whisper"
    placer = Placer(device, precision, threads, decode_device, is_text)
    return (_text if is_text else _speech)(checkpoint, placer)


def _text(checkpoint: Checkpoint, placer: Placer) -> Forecast:
    model = language.describe(ModelConfig(checkpoint.config, str(checkpoint.folder)))
    decode = placer.for_decoding(replace(model.one_token, name="decode"))
    scales = stored_scales(checkpoint, model.graph) if placer.accelerator else None
    prefill = plan_prefill(placer, model.graph, scales) or replace(
        decode, graph=replace(model.graph, name="prefill")
    )
    figures = {"ms per token": 1e3 * decode.seconds()}
    return Forecast(
        [prefill, decode], figures | {"prompt tokens a second": CHUNK / prefill.seconds()}
    )


def _speech(checkpoint: Checkpoint, placer: Placer) -> Forecast:
    config = whisper.WhisperConfig.from_json(checkpoint.config, str(checkpoint.folder))
    tokens = WhisperTokens(checkpoint, config.vocab_size)
    decode = placer.for_decoding(
        whisper.decoder(config, tokens.end, alignment_heads(config, tokens)[0])
    )
    graphs = mel.spectrogram(config.num_mel_bins)[0], whisper.encoder(config)
    encode = [
        *map(placer.for_encoding, graphs),
        placer.for_cache_filling(whisper.cross_keys(config)),
    ]

    def step_seconds(rows: int) -> float:
        sizes = {**decode.graph.typical_rows, "rows": rows, "picked": rows, "aligned": rows}
        return replace(decode, graph=replace(decode.graph, typical_rows=sizes)).seconds()

    batch, window = defaults.BATCH_SIZE, config.max_source_positions * SECONDS_PER_TIMESTAMP
    per_token = step_seconds(batch) / batch
    seconds = sum(stage.seconds() for stage in encode) + window * _TOKENS_PER_SECOND * per_token
    # Each window takes the device from the decoder's design to the encoder's.
    decoders = {backend for backend, _ in decode.segments() if isinstance(backend, Modelled)}
    seconds += sum(backend.switch_seconds for backend in decoders)
    figures = {
        "ms per token": 1e3 * step_seconds(1),
        f"ms per token in a batch of {batch}": 1e3 * per_token,
        "times real time": window / seconds,
    }
    voice = placer.for_voice(silero.network()[0])
    return Forecast([voice, *encode, decode], figures)
