"""senko, a diarizer. It takes 16 kHz WAV files, and its text is its turns as JSON."""

import json
import sys

from benchmarks.adapters import Settings, Transcribe


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    sys.path.append(settings["pytorch_folder"])
    import senko

    diarizer = senko.Diarizer(device="cpu")
    diarizer.logical_cores = threads

    def diarize(path: str, language: str) -> str:
        turns = (diarizer.diarize(path) or {}).get("merged_segments", [])
        return json.dumps([(float(t["start"]), float(t["end"]), t["speaker"]) for t in turns])

    return diarize
