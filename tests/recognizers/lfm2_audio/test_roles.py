"""LFM2.5-Audio as a recogniser, a voice and a whole assistant. Its weights are random."""

import base64
import json
import os
import queue
import shutil
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from benchmarks.audio import read_samples
from benchmarks.paced import PacedSession
from benchmarks.room import Line, converse, resampled
from benchmarks.serving import RunningDaemon, append, send
from support import scripted_diarizer
from support.daemons import encoded
from support.language_checkpoints import write_scripted
from support.media import TEXTS, load_clip
from support.speech import errors, join
from wakeful import Transcriber
from wakeful.api.loader import Loader
from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AnswerAudio, AnswerDone, Interrupted
from wakeful.assistant.history import HistoryItem
from wakeful.cli.app import app
from wakeful.errors import ModelError, OptionError
from wakeful.loading import Placement
from wakeful.speech.live.events import Final, FinalWithAudio, Paused, SpeechStarted
from wakeful.speech.live.phrases import TurnRules
from wakeful.text.options import ChatOptions
from wakeful.text.parts import TurnAudio

pytestmark = [
    pytest.mark.lfm2_audio,
    pytest.mark.filterwarnings("ignore:.*did not come to the end"),
]


def test_it_transcribes_each_stretch_of_speech_whatever_the_batch(folder):
    sound = join("command", 9.0, "digits")
    together, alone = (Transcriber(folder, batch_size=n).transcribe(sound) for n in (4, 1))
    assert together.segments == alone.segments
    first, second = together.segments
    assert first.end < 4 < 10 < second.start and first.tokens != second.tokens
    assert together.language == "en"
    assert "did not come to the end" in together.warnings[0]


def test_its_text_gets_speakers_though_it_has_no_word_times(folder, monkeypatch):
    scripted_diarizer.install(monkeypatch.setattr)
    with pytest.warns(UserWarning, match="does not time its words"):
        result = Transcriber(folder).transcribe(join("command", 9.0, "digits"), speakers=True)
    assert [(s.speaker, s.words) for s in result.segments] == [("Speaker 1", ()), ("Speaker 2", ())]


@pytest.mark.parametrize(
    "options",
    [{"word_timestamps": True}, {"vocabulary": ["a"]}, {"language": "de"}, {"beam_size": 3}],
)
def test_what_it_cannot_do_is_refused(options, folder):
    with pytest.raises(OptionError):
        Transcriber(folder).transcribe(load_clip("thanks"), **options)


def test_a_live_turn_has_its_text_and_its_sound(folder):
    events = []
    session = PacedSession(
        Loader().speech(folder), {}, TurnRules(is_conversation=True), events.append
    )
    for block in np.array_split(join("command", 3.0), 40):
        session.feed(block)
    (finished,) = (event for event in events if isinstance(event, Final))
    paused = [event for event in events if isinstance(event, Paused)][-1]
    assert finished.text == paused.text != ""
    for (samples,) in (paused.phrases, finished.phrases):
        assert np.abs(samples).sum() == pytest.approx(np.abs(load_clip("command")).sum(), 0.02)


def test_say_writes_its_sound(folder, tmp_path):
    arguments = ["say", "Hi.", "--voice", f"{folder}:uk-male", "-o", str(tmp_path / "hi.flac")]
    result = CliRunner().invoke(app, arguments)
    assert result.exit_code == 0, result.output
    assert read_samples(tmp_path / "hi.flac").std() > 0.01


def test_a_voice_that_cannot_be_had_says_why(folder, tmp_path):
    with pytest.raises(OptionError, match="us-female, us-male, uk-female, uk-male"):
        Loader().voice(f"{folder}:alloy")
    with pytest.raises(ModelError, match="is no model that speaks"):
        Loader().voice(str(write_scripted(tmp_path / "llama", "Hi")))
    mute = str(shutil.copytree(folder, tmp_path / "mute", ignore=lambda *_: ["audio_detokenizer"]))
    with pytest.raises(ModelError, match="has no audio_detokenizer"):
        Loader().voice(mute)
    assert Loader().can_speak(folder) and not Loader().can_speak(mute)


def test_the_roles_share_one_loaded_model(folder):
    loader = Loader()
    mind = loader.chat(folder, Placement(precision="int4"))
    backbone = mind.engine.program
    assert backbone in loader.speech(folder).recognizer.programs
    assert backbone in loader.voice(folder).programs
    assert backbone not in loader.speech(folder, Placement(precision="int8")).recognizer.programs


class Talk:
    def __init__(self, folder, **options):
        loader = Loader()
        mind, self.events = loader.chat(folder), queue.SimpleQueue()
        voice = loader.voice(folder)
        settings = AnswerSettings(
            ChatOptions(max_tokens=9, **options), None, voice, is_end_to_end=True
        )
        self.conversation = Conversation(mind, self.events.put, settings)
        self.conversation.may_hear_itself = False

    def ask(self, turn, clip):
        """The answer's events. At the pause, less of the silence had been heard."""
        self.conversation.on_event(SpeechStarted(turn, 0))
        self.conversation.on_event(Paused(turn, "A question?", (join(clip, 0.1),)))
        self.conversation.on_event(FinalWithAudio(turn, "A question?", "en", (join(clip, 0.3),)))
        self.conversation.wait()
        return [self.events.get() for _ in range(self.events.qsize())]


def test_it_hears_the_turn_itself_and_keeps_both_sides_in_the_cache(folder):
    talk = Talk(folder)
    talk.conversation.can_be_interrupted = False
    *events, first = talk.ask(0, "command")
    frames = first.summary.generated_tokens - 9
    assert frames == 12
    assert sum(len(e.samples) for e in events if isinstance(e, AnswerAudio)) <= frames * 1920
    assert first.text != Talk(folder).ask(0, "digits")[-1].text
    second = talk.ask(1, "digits")[-1]
    used = first.summary.prompt_tokens + first.summary.generated_tokens
    assert second.summary.cached_tokens == used - 1


def test_a_conversation_in_sound_outlasts_the_context(folder):
    loader = Loader()
    mind = loader.chat(folder, context_length=512)
    said = [
        HistoryItem(str(n), {"role": "user", "content": "a"}, audio=TurnAudio(rows=[n] * 100))
        for n in range(8)
    ]
    settings = AnswerSettings(
        ChatOptions(max_tokens=9), voice=loader.voice(folder), is_end_to_end=True
    )
    summary = settings.ask(mind, said).summary()
    assert summary.dropped_messages == list(range(1, len(summary.dropped_messages) + 1))
    assert 512 - 9 - 120 < summary.prompt_tokens <= 512 - 9


def test_an_interrupted_answer_is_remembered_as_the_words_that_were_heard(folder, monkeypatch):
    stopped_clock = SimpleNamespace(monotonic=lambda: 1.0)  # so none of the answer is played
    monkeypatch.setattr("wakeful.assistant.answer.time", stopped_clock)
    talk = Talk(folder)
    first = talk.ask(0, "command")[-1]
    interrupted, *_, second = talk.ask(1, "command")
    assert interrupted == Interrupted(0, "")
    assert second.summary.cached_tokens < first.summary.prompt_tokens


def test_with_tools_it_writes_and_then_speaks(folder):
    tool = {"type": "function", "function": {"name": "lights", "parameters": {"type": "object"}}}
    *events, done = Talk(folder, tools=[tool]).ask(0, "command")
    assert isinstance(done, AnswerDone) and done.summary.generated_tokens == 9
    assert any(isinstance(event, AnswerAudio) for event in events)


def spoken_response(daemon, model):
    with daemon.realtime(f"model={model}") as socket:
        send(socket, "session.update", session={"type": "realtime", "max_output_tokens": 7})
        append(socket, encoded(join("command", 3.0)))
        sound = b""
        while (event := json.loads(socket.recv(60)))["type"] != "response.done":
            assert event["type"] != "error", event
            if event["type"] == "response.output_audio.delta":
                sound += base64.b64decode(event["delta"])
        return event["response"], sound


@pytest.mark.whole
def test_one_daemon_gives_it_every_role_and_hands_over_to_the_heavy_model(folder, tmp_path):
    heavy = write_scripted(tmp_path, "Sure.")
    with RunningDaemon("--model", folder, "--llm", folder, "--heavy-llm", heavy) as daemon:
        response, sound = spoken_response(daemon, "gpt-realtime")
        assert response["usage"]["output_tokens"] == 7 + 12 and len(sound) > 30_000
        response, sound = spoken_response(daemon, "auto")  # random weights are sure of nothing
        assert response["output"][0]["content"][0]["transcript"] == "Sure." and sound
        asked = {"model": "tts-1", "voice": "alloy", "input": "Hi.", "response_format": "wav"}
        assert daemon.http.post("/v1/audio/speech", json=asked).content.startswith(b"RIFF")


@pytest.mark.whole
def test_listen_needs_no_other_voice(folder):
    command = "listen --answer --speak --json --model tiny --language en --max-tokens 7 --llm"
    done, log = converse(
        [*command.split(), folder], [Line(load_clip("command"))], without=["piper"]
    )
    assert done.returncode == 0, done.stderr
    events = {event["type"]: event for event in map(json.loads, done.stdout.splitlines())}
    assert errors(events["final"]["text"], "command") == 0
    assert events["answer"]["text"] and log.sounds()


def test_the_real_weights_understand_and_are_understood(base):
    if not (name := os.environ.get("WAKEFUL_LFM2_AUDIO")):
        pytest.skip("WAKEFUL_LFM2_AUDIO does not name the real model, such as lfm2.5-audio")
    assert errors(Transcriber(name).transcribe(load_clip("command")).text, "command") <= 1
    voice = Loader().voice(name)
    samples = resampled(np.concatenate(list(voice.speak(TEXTS["command"]))), voice.rate, 16_000)
    assert errors(base.transcribe(samples, language="en").text, "command") <= 1
