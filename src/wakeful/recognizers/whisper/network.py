"""A Whisper checkpoint's graphs: where they would run, and then compiled."""

from collections.abc import Sequence
from dataclasses import replace

from wakeful import defaults
from wakeful.errors import ModelError
from wakeful.graph.protocols import Modelled, Scratch
from wakeful.graph.structure import Arrays, Floats
from wakeful.models import mel, whisper
from wakeful.recognizers.whisper import features
from wakeful.recognizers.whisper.features import Pooling, RowLayout
from wakeful.recognizers.whisper.tokens import SECONDS_PER_TIMESTAMP, WhisperTokens
from wakeful.runtime.executable import Executable
from wakeful.runtime.planner import plan
from wakeful.runtime.timeline import Timeline, steps_timeline, timeline
from wakeful.speech.recognizer import Forecast, Planner
from wakeful.weights.checkpoint import Checkpoint

_MAX_GUESSED_HEADS = 32  # each takes memory for every token and position
_TOKENS_PER_SECOND = 10 / 3  # of speech, assumed for a forecast: 100 in a window


class WhisperPlans:
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        source = str(checkpoint.folder / "config.json")
        self.config = config = whisper.WhisperConfig.from_json(checkpoint.config, source)
        self.tokens = WhisperTokens(checkpoint, config.vocab_size)
        if config.max_target_positions < 16:
            raise ModelError(f"{checkpoint.folder}: max_target_positions leaves no room for text")
        layers, heads = config.decoder_layers, config.decoder_attention_heads
        # Distilled models often keep their teacher's list, which names layers they do not have.
        named: Sequence[tuple[int, int]] = self.tokens.alignment_heads
        self.knows_alignment_heads = bool(named) and all(
            0 <= layer < layers and 0 <= head < heads for layer, head in named
        )
        if not self.knows_alignment_heads:
            upper = [(layer, head) for layer in range(layers // 2, layers) for head in range(heads)]
            named = upper[:: -(-len(upper) // _MAX_GUESSED_HEADS)]

        decoder = whisper.decoder(config, self.tokens.end, named)
        spectrogram, self.mel_weights = mel.spectrogram(config.num_mel_bins)
        planner = planner.with_decoder_for(decoder)
        self.spectrogram = planner.for_encoding(spectrogram)
        self.encoder = planner.for_encoding(whisper.encoder(config))
        merges, self.merging_encoder = features.validated_merges(config), None
        is_on_cpu = self.encoder.host.name == "cpu" and self.encoder.is_on_host
        if merges and is_on_cpu and not planner.is_exact:
            self.merging_encoder = plan(whisper.encoder(config, merges), [self.encoder.host])
        self.cross_keys = planner.for_cache_filling(whisper.cross_keys(config))
        self.decoder = planner.for_decoding(decoder)

    def forecast(self) -> Forecast:
        encoding, decoder = [self.spectrogram, self.encoder, self.cross_keys], self.decoder

        def step(rows: int) -> Timeline:
            sizes = {**decoder.graph.typical_rows, "rows": rows, "picked": rows, "aligned": rows}
            return timeline(replace(decoder, graph=replace(decoder.graph, typical_rows=sizes)))

        batch = defaults.BATCH_SIZE
        window_seconds = self.config.max_source_positions * SECONDS_PER_TIMESTAMP
        token = step(batch) * (1 / batch)
        encoder = steps_timeline(self.encoder, batch) * (1 / batch)
        window = timeline(self.spectrogram) + encoder
        window += steps_timeline(self.cross_keys, batch) * (1 / batch)
        window += token * (window_seconds * _TOKENS_PER_SECOND)
        # Each window takes the device from the decoder's design to the encoder's.
        decoders = {backend for backend, _ in decoder.segments() if isinstance(backend, Modelled)}
        window += Timeline(sum(backend.switch_seconds for backend in decoders))
        return [*encoding, decoder], {
            "ms to encode a window": 1e3 * encoder.seconds,
            "ms per token": 1e3 * step(1).seconds,
            f"ms per token in a batch of {batch}": 1e3 * token.seconds,
            **window.figures("times real time", window_seconds),
        }


class WhisperNetwork:
    def __init__(self, checkpoint: Checkpoint, planner: Planner) -> None:
        plans = WhisperPlans(checkpoint, planner)
        self.config, self.tokens = plans.config, plans.tokens
        self.knows_alignment_heads = plans.knows_alignment_heads
        self.is_exact = planner.is_exact
        self.spectrogram = Executable(plans.spectrogram, plans.mel_weights)
        self.encoder = Executable(plans.encoder, checkpoint)
        # The two share their packed weights.
        merging = plans.merging_encoder
        self.merging_encoder = Executable(merging, checkpoint) if merging else None
        self.decoder = Executable(plans.decoder, checkpoint)
        self.cross_keys = Executable(plans.cross_keys, checkpoint)

    def layout(self, samples: Floats, pooling: Pooling | None, merges: bool = False) -> RowLayout:
        pooling = replace(pooling, merges=True) if pooling and merges else pooling
        return RowLayout.of(len(samples), self.config.max_source_positions, pooling)

    def encoder_inputs(
        self, windows: Sequence[tuple[Floats, RowLayout]], scratch: Scratch
    ) -> list[Arrays]:
        """On a GPU, their frames are made together and stay there."""
        xp, inputs = self.spectrogram.arrays, []
        steps = [features.spectrogram_input(*window) for window in windows]
        outputs = self.spectrogram.run_batch(steps, {}, scratch)
        for (samples, layout), output in zip(windows, outputs, strict=True):
            power = output["power"]
            if layout.lowering != 1:
                power = mel.lowered(power, layout.lowering, xp)
            frames = features.log_mel(power, xp)
            if layout.is_filled:
                frames[len(samples) // mel.HOP + 1 :] = 0
            inputs.append({"mel": frames, **layout.encoder_rows()})
        return inputs
