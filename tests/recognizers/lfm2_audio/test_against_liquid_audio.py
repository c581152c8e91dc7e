"""Against its authors' own package, which writes the random checkpoints too."""

import os
from dataclasses import replace

import numpy as np
import pytest

from benchmarks.lfm2_audio_files import PEER_VARIABLE, run_peer, write_small_files
from support.lfm2_audio import VARIANTS, as_steps, generate, load, made
from support.media import load_clip
from support.op_table import relative_error
from wakeful.graph import ops
from wakeful.graph.protocols import Scratch
from wakeful.recognizers.lfm2_audio.prompts import CONVERSE
from wakeful.recognizers.lfm2_audio.waveform import WaveformStream
from wakeful.runtime.executable import Executable, allocate_cache
from wakeful.text.jobs import Scoring

pytestmark = [pytest.mark.lfm2_audio, pytest.mark.comparison]

MODES = "sequential", "interleaved"
STEPS = 40


def questions():
    """The first fills whole rows, so that the closing frame makes one more."""
    return load_clip("command")[: 20 * 1280], load_clip("digits")[:21_007]


@pytest.fixture(scope="module")
def written(tmp_path_factory):
    if not os.environ.get(PEER_VARIABLE):
        reason = f"{PEER_VARIABLE} does not name a Python that has liquid-audio"
        pytest.fail(reason) if os.environ.get("CI") else pytest.skip(reason)
    root = tmp_path_factory.mktemp("liquid")
    np.savez(root / "sounds.npz", *questions())
    for name, config in VARIANTS.items():
        write_small_files(root / name, config)
    run_peer("trace", root / "sounds.npz", *(root / name for name in VARIANTS))
    return root


def expected_of(folder, mode, turn):
    with np.load(folder / "trace.npz") as trace:
        return {n.split()[2]: trace[n] for n in trace if n.startswith(f"{mode} {turn}")}


def code_logits(model, hidden, codes):
    """Each book's, with the draws steered to these codes."""
    plan, _, weights = model.plans.frames()
    taps = [node.inputs[0] for node in plan.graph.nodes if isinstance(node.op, ops.Draw)]
    nodes = [
        replace(n, inputs=(replace(n.inputs[0], name=f"steered {n.outputs[0].name}"), n.inputs[1]))
        if isinstance(n.op, ops.Draw)
        else n
        for n in plan.graph.nodes
    ]
    graph = replace(plan.graph, nodes=tuple(nodes), outputs=(*plan.graph.outputs, *taps))
    program, found = Executable(replace(plan, graph=graph), weights), []
    state = {spec.name: allocate_cache(spec, 1, [program]) for spec in graph.caches}
    for row, own in zip(hidden, codes, strict=True):
        step = model.frames.constants | {"hidden": row[None]}
        for book, code in enumerate(own):
            step[f"steered code.{book}"] = (np.arange(2049) == code)[None]
            step[f"sampling.{book}"] = np.zeros((1, 3))
        outputs = program.run(step, state, Scratch())
        found += [outputs[tap.name][0] for tap in taps]
    return np.array(found)


def errors_of(model, folder, mode):
    """Each stage's, over two turns in which it is made to say what the package said."""
    turns, found, wanted, scratch = [], {}, {}, Scratch()
    for turn, question in enumerate(questions()):
        expected, heard = expected_of(folder, mode, turn), model.encode_audio([question], scratch)
        steps = expected["steps"]
        is_frame = steps[:, 1] >= 0
        rows = [model.frames.frame(s, scratch) if s[1] >= 0 else int(s[0]) for s in steps]
        prompt = model.prompts.rows(CONVERSE, [*turns, ("user", heard)])
        turns += ("user", heard), ("assistant", rows)
        logits = np.array(list(model.batcher.results(Scoring(prompt + rows))))[len(prompt) - 1 :]
        stream = WaveformStream(model.waveform, scratch)
        own = {"encoded": [row.row for row in heard], "logits": logits[: len(expected["logits"])]}
        expected["encoded"] = expected["encoded"][-len(heard) :]
        if is_frame.any():
            codes = expected["code_logits"].argmax(axis=1).reshape(-1, 8)
            hidden = expected["hidden"][: len(steps)][is_frame]
            own["code_logits"] = code_logits(model, hidden, codes)
        if len(expected["samples"]):
            blocks = [stream.add([codes]) for codes in steps[is_frame]]
            own["samples"] = np.concatenate([*blocks, stream.flush()])
        for name, values in own.items():
            found.setdefault(name, []).extend(values)
            wanted.setdefault(name, []).extend(expected[name])
    found, wanted = ({n: np.array(v) for n, v in side.items()} for side in (found, wanted))
    books = (np.split(s.pop("code_logits").reshape(-1, 8, 2049), 8, 1) for s in (found, wanted))
    errors = {name: relative_error(found[name], wanted[name]) for name in found}
    return errors | {"worst book's logits": max(map(relative_error, *books))}


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_every_stage_agrees_in_f32(variant, mode, written):
    errors = errors_of(load(written / variant), written / variant, mode)
    print(errors)
    assert len(errors) == 5
    assert max(errors.values()) < 1e-3


@pytest.mark.parametrize("variant", VARIANTS)
def test_the_errors_of_int8(variant, written):
    errors = errors_of(load(written / variant, precision="int8"), written / variant, "interleaved")
    print(errors)
    assert errors.pop("samples") < 1e-3
    assert max(errors.values()) < 0.12  # as for the other small random language models


@pytest.mark.parametrize("mode", MODES)
@pytest.mark.parametrize("variant", VARIANTS)
def test_greedy_text_and_codes_are_the_same_over_two_turns(variant, mode, written):
    model, turns = load(written / variant), []
    for turn, question in enumerate(questions()):
        turns.append(("user", model.encode_audio([question], Scratch())))
        rows = made(generate(model, model.prompts.rows(CONVERSE, turns), STEPS, mode))
        assert as_steps(rows) == expected_of(written / variant, mode, turn)["steps"].tolist()
        turns.append(("assistant", rows))


def test_the_comparison_meets_each_change_of_mode(written):
    for mode, control in zip(MODES, (128, 130), strict=True):
        traces = [expected_of(written / name, mode, turn) for name in VARIANTS for turn in (0, 1)]
        steps = np.concatenate([trace["steps"][:-1] for trace in traces])
        assert control in steps[steps[:, 1] < 0, 0]
        assert 2048 in steps[:, 0]
