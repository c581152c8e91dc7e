"""Drives a Transcriber's decoder directly."""

import numpy as np

from wakeful.graph.selection import Query
from wakeful.recognizers.whisper.session import DecoderInput


def lanes_holding(transcriber, *windows):
    network = transcriber._model.recognizer
    lanes = network.new_session(len(windows), 2, None).lanes
    for lane, samples in zip(lanes, windows, strict=True):
        lane.hold(samples, network.layout(samples, None))
    return lanes


def feed(lane, tokens, start=0, sequence=0, probe=7):
    size = lane.session.network.tokens.size
    asked = [(index, Query((0, size, size, size), 3, probe=probe)) for index in range(len(tokens))]
    return DecoderInput(lane, sequence, start, tokens, asked)


def best_three(answers):
    """Per row: the ids and log-probabilities of the best tokens, and the probe's."""
    ids = np.array([answer.ids[:3] for answer in answers])
    return ids, np.array([[*answer.logprobs[:3], answer.probed] for answer in answers])
