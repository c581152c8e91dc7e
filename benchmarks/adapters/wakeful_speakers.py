"""Wakeful's diarizer, with no recogniser. Its text is its turns."""

from benchmarks.adapters import Settings, Transcribe
from benchmarks.audio import read_samples
from benchmarks.speakers.labelling import diarize, load_networks
from wakeful.loading import Placement


def load(model: str, threads: int, beam_size: int | None, settings: Settings) -> Transcribe:
    networks = load_networks(Placement(threads=threads, **settings))
    return lambda path, language: repr(diarize(networks, [read_samples(path)]))
