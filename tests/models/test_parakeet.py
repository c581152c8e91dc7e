"""Parakeet's graphs on small random checkpoints, against what transformers makes of them.

Its results are kept in a file, so that the quick tests need no PyTorch. A `comparison` test checks
the file, and `PYTHONPATH=tests:. python tests/models/test_parakeet.py` writes it again.
"""

import tempfile
from functools import cache
from pathlib import Path

import numpy as np
import pytest

from support.media import load_clip
from support.op_table import relative_error
from support.parakeet_checkpoints import BLANK, VARIANTS, emissions, windows, write_checkpoint
from wakeful import Transcriber
from wakeful.api.plans import estimate_performance
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.loading import Placement
from wakeful.runtime.planner import Plan

RECORDED = Path(__file__).with_name("parakeet_by_transformers.npz")


def speech():
    """More rows than one step of the subsampler has, and not a whole number of them."""
    return load_clip("sample")[:70_001]


def by_transformers(folder):
    """The encoded rows, and each token with its row and its duration."""
    import torch
    import transformers

    model, loading = transformers.ParakeetForTDT.from_pretrained(folder, output_loading_info=True)
    assert not loading["unexpected_keys"]
    assert all(name.endswith("num_batches_tracked") for name in loading["missing_keys"])
    extractor = transformers.ParakeetFeatureExtractor(model.config.encoder_config.num_mel_bins)
    features = extractor(speech(), sampling_rate=16_000, return_tensors="pt")
    durations = range(model.config.vocab_size, model.joint.head.out_features)
    with torch.no_grad():
        encoded = model.encoder(**features)
        found = model.generate(
            **features,
            decoder_start_token_id=BLANK,
            suppress_tokens=list(durations),
            max_new_tokens=500,
        )
    tokens, steps = found.sequences[0, 1:].numpy(), found.durations[0, 1:].numpy()
    emitted = np.column_stack([tokens, steps.cumsum() - steps, steps])[tokens != BLANK]
    return encoded.last_hidden_state[encoded.attention_mask.bool()].numpy(), emitted


def recorded(variant):
    with np.load(RECORDED) as arrays:
        return arrays[f"{variant} rows"], arrays[f"{variant} tokens"]


@pytest.fixture(scope="module")
def folder_of(tmp_path_factory):
    return cache(lambda variant: write_checkpoint(tmp_path_factory.mktemp(variant), variant))


@pytest.mark.parametrize("device", ["cpu", "reference"])
@pytest.mark.parametrize("variant", VARIANTS)
def test_f32_gives_transformers_rows_and_tokens(variant, device, folder_of):
    transcriber = Transcriber(folder_of(variant), device, "f32")
    rows, (expected, tokens) = transcriber.encode(speech()), recorded(variant)
    assert relative_error(rows, expected) < 1e-4
    assert len(set(tokens[:, 0])) > 5 and len(set(tokens[:, 2])) > 1
    assert emissions(transcriber._model.recognizer, [rows]) == [tokens.tolist()]


@pytest.mark.comparison
@pytest.mark.parametrize("variant", VARIANTS)
def test_the_recorded_results_are_transformers_own(variant, folder_of):
    (rows, tokens), (kept_rows, kept) = by_transformers(folder_of(variant)), recorded(variant)
    assert relative_error(kept_rows, rows) < 2e-5
    np.testing.assert_array_equal(kept, tokens)


@pytest.mark.parametrize("precision", ["f32", "int8"])
def test_a_window_has_the_same_bits_in_any_batch_on_any_threads(precision, folder_of):
    one, many = (
        Transcriber(folder_of("biased"), "cpu", precision, threads)._model.recognizer
        for threads in (1, 5)
    )
    samples = windows(70, 1, 33, 2)
    alone = [one.encode(window) for window in samples]
    np.testing.assert_equal(many.encode_all(samples, Scratch()), alone)
    assert emissions(many, alone) == [emissions(one, [rows])[0] for rows in alone]


def test_xdna_takes_the_bare_products_and_the_plan_gives_reasons_for_the_rest(folder_of):
    plans = estimate_performance(
        str(folder_of("v3")), Placement("xdna-sim", "xdna-sim", threads=1)
    ).plans
    placed = [
        (node.op, placement)
        for plan in map(Plan.staged, plans[2:])
        for node, placement in zip(plan.graph.nodes, plan.placements, strict=True)
    ]
    taken = {(type(op), op.activation) for op, on in placed if on.backend.name == "xdna-sim"}
    assert taken == {(ops.Linear, "none")}
    assert all(on.reason for _, on in placed if on.backend.name == "cpu")


if __name__ == "__main__":
    results = {}
    for name in VARIANTS:
        with tempfile.TemporaryDirectory() as temporary:
            made = by_transformers(write_checkpoint(Path(temporary), name))
        results[f"{name} rows"], results[f"{name} tokens"] = made
        print(name, made[1].tolist())
    np.savez_compressed(RECORDED, **results)
