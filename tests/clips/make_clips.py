"""Speak the texts of clips.json with Piper. Needs `pip install piper-tts`."""

import json
from pathlib import Path

import av
import numpy as np
from huggingface_hub import hf_hub_download
from piper import PiperVoice, SynthesisConfig

VOICE = "en/en_US/ljspeech/medium/en_US-ljspeech-medium.onnx"
RATE = 16_000
HERE = Path(__file__).parent
SAMPLES = HERE.parent.parent / "samples"
BENCH = HERE.parent.parent / "src/wakeful/bench/speech.flac"

# Without noise the voice is deterministic, so a second run makes the same clips.
STEADY = SynthesisConfig(noise_scale=0.0, noise_w_scale=0.0, length_scale=1.1, volume=0.4)


def load_voice():
    model, config = (hf_hub_download("rhasspy/piper-voices", VOICE + end) for end in ("", ".json"))
    return PiperVoice.load(model, config)


def speak(voice, text):
    """16-bit samples at the voice's own rate, with a short pause around each sentence."""
    pause = np.zeros(voice.config.sample_rate // 5, np.int16)
    pieces = [pause]
    for sentence in voice.synthesize(text, STEADY):
        pieces += [sentence.audio_int16_array, pause]
    return np.concatenate(pieces)


def write_flac(path, samples, rate):
    frame = av.AudioFrame.from_ndarray(samples[None], format="s16", layout="mono")
    frame.sample_rate = rate
    with av.open(str(path), "w") as container:
        container.metadata["comment"] = "Synthetic speech: Piper, en_US-ljspeech-medium"
        stream = container.add_stream("flac", rate=RATE, layout="mono", format="s16")
        container.mux(stream.encode(frame))
        container.mux(stream.encode(None))


def main():
    voice = load_voice()
    texts = json.loads((HERE / "clips.json").read_text())
    sentences = " ".join(text for stem, text in texts.items() if stem.startswith("sentence"))
    write_flac(BENCH, speak(voice, sentences), voice.config.sample_rate)
    for stem, text in texts.items():
        folder = SAMPLES if stem == "sample" else HERE
        write_flac(folder / f"{stem}.flac", speak(voice, text), voice.config.sample_rate)


if __name__ == "__main__":
    main()
