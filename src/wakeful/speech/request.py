"""One request's options, checked against a model, with the decoder and cutters that they set."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from wakeful.graph.protocols import Scratch
from wakeful.runtime.executable import Executable, devices_of
from wakeful.speech.cutter import Labeller, WindowCutter
from wakeful.speech.languages import language_code
from wakeful.speech.options import Options
from wakeful.speech.pauses import Shortened
from wakeful.speech.reader import Reach
from wakeful.speech.recognizer import Recognizer
from wakeful.speech.vad import VoiceDetector, all_but_silence
from wakeful.speech.window_work import prepared_ahead
from wakeful.speech.windows import Window

if TYPE_CHECKING:
    from wakeful.speech.diarization import SpeakerRequest


class SpeechRequest:
    def __init__(
        self,
        options: Options,
        recognizer: Recognizer,
        vad: Executable,
        model: str | None,
        reach: Reach,
        speakers_for: Callable[[Options], "SpeakerRequest"],
    ) -> None:
        """`model` is the recogniser's id, or None if each window's result names its own."""
        if options.speakers and recognizer.traits.times_words:
            options = replace(options, word_timestamps=True)
        self.model, self.reach = model, reach
        self.options, self._recognizer, self._vad = options, recognizer, vad
        known = recognizer.traits.languages
        asked = options.languages if options.language is None else [options.language]
        if not asked and not options.multilingual and recognizer.traits.own_language:
            asked = [recognizer.traits.own_language]
        allowed = list(dict.fromkeys(language_code(name, known) for name in asked)) or known
        self.languages = list(allowed)
        self.language = allowed[0] if len(allowed) == 1 else None  # None: it is to be detected
        self.decoder = recognizer.window_decoder(options, allowed)
        # After the recogniser's own checks, since it may download its networks.
        self.speakers = speakers_for(options) if options.speakers else None

    @property
    def warnings(self) -> list[str]:
        found = [*self.decoder.warnings, *(self.speakers.warnings if self.speakers else ())]
        if self.speakers and not self.options.word_timestamps:
            found.append("this model does not time its words, so changes of speaker are rough")
        return found

    @property
    def devices(self) -> list[str]:
        """The devices in use now: one that has failed is no longer among them."""
        return devices_of(self._recognizer.programs)

    def prepared(self, window: Window) -> Window | Shortened:
        """With no core to spare, preparing it early would only take memory."""
        return prepared_ahead(self.decoder, window) if self.reach.threads > 1 else window

    def cutter(self, scratch: Scratch, first_sample: int) -> WindowCutter:
        options, window_samples = self.options, self._recognizer.traits.window_samples
        labels_of: Labeller = all_but_silence
        if options.vad:
            detector = VoiceDetector(self._vad, scratch)
            labels_of = partial(detector.labels, threshold=options.vad_threshold)
        return WindowCutter(labels_of, window_samples, first_sample)
