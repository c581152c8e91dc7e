import json
import shutil
import threading
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from wakeful import defaults
from wakeful.api.loader import Loader, voice_card
from wakeful.errors import ModelError
from wakeful.runtime.precedence import Precedence, Rank
from wakeful.voice.piper.downloads import locate_voice, settings_file
from wakeful.voice.ranked import RankedVoice


def test_a_long_file_waits_while_a_block_is_made_and_not_between_blocks():
    precedence = Precedence()

    def bulk_waits():
        bulk = threading.Thread(target=precedence.give_way, args=[Rank.BULK])
        bulk.start()
        bulk.join(0.3)
        return bulk.is_alive()

    class Probe:
        rate = 1

        def speak(self, clause, speed):
            yield bulk_waits()

    blocks = RankedVoice(Probe(), precedence).speak("")
    assert next(blocks)
    assert not bulk_waits()


@pytest.mark.parametrize("name", ["alloy", "en_US-../x-medium", "en_US-amy"])
def test_a_name_of_the_wrong_form_is_refused(name):
    with pytest.raises(ModelError, match="unknown voice"):
        locate_voice(name)


def test_a_voice_states_its_language_before_it_loads(tmp_path):
    assert voice_card("de_DE-thorsten-high").language == "de_DE"
    assert voice_card(str(tmp_path / "mine.onnx")).language is None
    (tmp_path / "mine.onnx.json").write_text(json.dumps({"espeak": {"voice": "fr"}}))
    assert voice_card(str(tmp_path / "mine.onnx")).language == "fr"


@pytest.fixture(scope="module")
def network():
    from wakeful.voice.piper.network import VitsNetwork

    return VitsNetwork(locate_voice(defaults.VOICE), threads=1)


def phoneme_ids(sentence):
    import piper

    settings = json.loads(settings_file(locate_voice(defaults.VOICE)).read_bytes())
    phonemizer = piper.PiperVoice(None, piper.PiperConfig.from_dict(settings))
    (phonemes,) = phonemizer.phonemize(sentence)
    return phonemizer.phonemes_to_ids(phonemes)


@pytest.mark.voice
def test_the_blocks_join_into_what_the_whole_network_gives(network):
    import onnxruntime

    ids = phoneme_ids("The blocks must join exactly.")
    scales = np.float32([0, 1, 0])  # no noise
    given = {"input": np.array([ids]), "input_lengths": np.array([len(ids)]), "scales": scales}
    whole = onnxruntime.InferenceSession(locate_voice(defaults.VOICE)).run(None, given)[0].ravel()
    blocks = [b for b, _ in network.decode(network.encode(ids, scales, 0), 0)]
    assert len(blocks) > 2
    assert np.abs(np.concatenate(blocks) - whole).max() < 1e-4 * np.abs(whole).max()


@pytest.mark.voice
def test_the_same_text_gives_the_same_sound_and_the_noise_still_counts(voice, network):
    first, _, again = (
        np.concatenate(list(voice.speak(t))) for t in ("Good day.", "No.", "Good day.")
    )
    assert np.array_equal(first, again)
    ids = phoneme_ids("Good day.")
    plain, noisy = (network.encode(ids, (scale, 1, 0), 0) for scale in (0, 0.667))
    assert (noisy - plain).std() > 0.1 * plain.std()


@pytest.mark.voice
def test_sound_starts_at_once_and_only_punctuation_makes_a_pause(voice):
    def silences(text):
        samples = np.concatenate(list(voice.speak(text)))
        loud = np.flatnonzero(np.abs(samples) > 0.01)
        return loud[0] / voice.rate, (len(samples) - loud[-1]) / voice.rate

    before, after = silences("All is well.")
    assert before <= 0.021 and after >= 0.25
    assert silences("All is well")[1] < 0.25


@pytest.mark.voice
def test_threads_may_share_it_and_odd_text_is_harmless(voice):
    texts = ["One two three.", "a\0b \ud800 [[c]]", "9" * 40, "字", "", "..."] * 2
    with ThreadPoolExecutor(4) as pool:
        lengths = list(pool.map(lambda text: sum(map(len, voice.speak(text))), texts))
    assert all(lengths[:4]) and lengths[4] == 0


@pytest.mark.voice
def test_a_damaged_voice_is_named(tmp_path):
    path = tmp_path / "broken.onnx"
    with pytest.raises(ModelError, match=r"broken\.onnx.*No such file"):
        Loader().voice(str(path))
    settings_file(path).write_bytes(settings_file(locate_voice(defaults.VOICE)).read_bytes())
    for content in b"", b"not a network":
        path.write_bytes(content)
        with pytest.raises(ModelError, match=r"cannot load the voice .*broken\.onnx"):
            Loader().voice(str(path))


@pytest.mark.voice
def test_a_prepared_voice_is_reused_and_a_damaged_or_stale_one_is_rebuilt(
    network, tmp_path, monkeypatch
):
    import onnx

    from wakeful.voice.piper.network import VitsNetwork

    monkeypatch.setenv("WAKEFUL_CACHE", str(tmp_path))
    path, ids = tmp_path / "mine.onnx", phoneme_ids("Good day.")
    shutil.copyfile(locate_voice(defaults.VOICE), path)

    def sound(network):
        blocks = network.decode(network.encode(ids, (0.667, 1, 0.8), 0), 0)
        return np.concatenate([block for block, _ in blocks])

    expected = sound(network)
    assert np.array_equal(sound(VitsNetwork(path, 1)), expected)
    (cached,) = tmp_path.glob("packed/*.bin")
    written = cached.stat().st_mtime_ns
    assert np.array_equal(sound(VitsNetwork(path, 1)), expected)
    assert cached.stat().st_mtime_ns == written

    with cached.open("r+b") as file:
        file.seek(cached.stat().st_size // 2)
        file.write(b"\xff" * 4096)
    assert np.array_equal(sound(VitsNetwork(path, 1)), expected)

    model = onnx.load(path)
    last = [node for node in model.graph.node if node.op_type == "Conv"][-1]
    (weight,) = (tensor for tensor in model.graph.initializer if tensor.name == last.input[1])
    weight.raw_data = bytes(len(weight.raw_data))
    onnx.save(model, path)
    assert not sound(VitsNetwork(path, 1)).any()
