"""A conversation that is held through this machine's loudspeaker."""

import time
from collections.abc import Callable, Iterable, Iterator

from wakeful.assistant.answer import AnswerSettings
from wakeful.assistant.conversation import Conversation
from wakeful.assistant.events import AnswerAudio, AssistantEvent, Interrupted
from wakeful.audio.echo import EchoFilter, EchoRemover
from wakeful.audio.echo_removers import Canceller, HalfDuplex
from wakeful.audio.pace import Pace
from wakeful.audio.playback import Loudspeaker
from wakeful.errors import AudioError
from wakeful.graph.structure import Floats
from wakeful.speech.events import Notice
from wakeful.speech.live.events import LiveEvent, Paused, SpeechStarted
from wakeful.text.chat_model import ChatModel

# The canceller garbles a person along with a loud echo, and the voice detector needs 130 ms or
# more. So the answer pauses at the first sound of a voice, and goes on if no turn begins.
_PAUSE_SECONDS = 0.6
_MAX_QUEUED_SECONDS = 120  # of answers to a recording, beyond which no more of it is read


class SpokenConversation:
    """Plays a conversation's answers, and keeps them out of the microphone's audio.

    `emit` gets every event but `AnswerAudio`, on any thread, and must not block.
    """

    def __init__(
        self,
        model: ChatModel,
        emit: Callable[[LiveEvent | AssistantEvent], None],
        settings: AnswerSettings,
        wake_phrase: str | None,
        loudspeaker: Loudspeaker,
    ) -> None:
        self._emit, self._loudspeaker = emit, loudspeaker
        self.conversation = Conversation(model, self._on_answer_event, settings, wake_phrase)
        self.is_closed = False
        self._pace = Pace()
        self._remover = self._echo_remover()
        self._filter = EchoFilter(self._remover, self._pace, loudspeaker.rate)
        loudspeaker.on_played, loudspeaker.on_failure = self._filter.note_played, emit

    def warm_up(self) -> None:
        self.conversation.warm_up()

    def without_echo(self, sound: Iterable[Floats]) -> Iterator[Floats]:
        """The microphone's audio without the answers' echo, for the live session."""
        for samples in self._pace.follow(sound):
            # A recording's questions do not wait for their answers, so all are answered in turn.
            is_live = self._pace.is_live
            self.conversation.can_be_interrupted = self.conversation.may_hear_itself = is_live
            while not is_live and self._loudspeaker.queued_seconds > _MAX_QUEUED_SECONDS:
                time.sleep(1)
            was_talked_over = self._remover.is_talked_over
            cleaned = self._filter.clean(samples)
            if self._remover.is_talked_over and not was_talked_over:
                self._loudspeaker.pause(_PAUSE_SECONDS)
                self.conversation.note_pause(_PAUSE_SECONDS)
            if len(cleaned):
                yield cleaned

    def on_event(self, event: LiveEvent) -> None:
        self._emit(event)
        if not self.is_closed:
            self.conversation.on_event(event)
            if isinstance(event, SpeechStarted | Paused):
                self._try(self._loudspeaker.prepare)

    def wait(self) -> None:
        """Block until every answer has been played to its end."""
        self.conversation.wait()
        self._loudspeaker.wait()

    def close(self) -> None:
        """Stop the playback, and answer no more questions."""
        self.is_closed = True
        self.conversation.close()
        self._loudspeaker.close()

    def _echo_remover(self) -> EchoRemover:
        try:
            return Canceller()
        except ImportError as error:
            cause = f"there is no echo canceller ({str(error).splitlines()[0]})"
            fix = "pip install 'wakeful[voice]'"
            self._emit(Notice(f"{cause}, so it does not listen while it speaks; {fix}"))
            return HalfDuplex()

    def _on_answer_event(self, event: AssistantEvent) -> None:
        if isinstance(event, AnswerAudio):
            self._try(lambda: self._loudspeaker.play(event.samples, event.rate))
            return
        if isinstance(event, Interrupted):
            self._loudspeaker.stop()
        self._emit(event)

    def _try(self, use_loudspeaker: Callable[[], None]) -> None:
        try:
            use_loudspeaker()
        except AudioError as error:
            self._emit(error)
