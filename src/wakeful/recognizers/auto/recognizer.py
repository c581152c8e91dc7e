"""`auto`, as a `Recognizer`."""

from collections.abc import Sequence

from wakeful.audio.source import SAMPLE_RATE
from wakeful.graph.structure import Floats
from wakeful.recognizers import registry
from wakeful.recognizers.auto import Specialty
from wakeful.recognizers.auto.members import Members
from wakeful.recognizers.auto.session import AutoSession
from wakeful.recognizers.auto.window_decoder import AutoWindowDecoder
from wakeful.runtime.executable import Executable
from wakeful.speech.options import Options
from wakeful.speech.recognizer import Traits

_WINDOW_SECONDS = 30  # of every member
_GREEDY = {"temperature": (0.0,), "beam_size": 1}  # which any model honours


class AutoRecognizer:
    def __init__(self, members: Members) -> None:
        self._members = members
        general = registry.likely_family(Specialty.GENERAL.model)
        languages = general.likely_languages(Specialty.GENERAL.model)
        self.traits = Traits(languages, _WINDOW_SECONDS * SAMPLE_RATE, general.options)
        self._european = registry.likely_family(Specialty.EUROPEAN.model)

    @property
    def programs(self) -> list[Executable]:
        return [each for member in self._members.loaded for each in member.recognizer.programs]

    def encode(self, samples: Floats) -> Floats:
        return self._members.get(Specialty.DETECTING).recognizer.encode(samples)

    def new_session(self, lanes: int, width: int, draft: None) -> AutoSession:
        return AutoSession(lanes, width)

    def window_decoder(self, options: Options, languages: Sequence[str]) -> AutoWindowDecoder:
        european = self._european.likely_languages(Specialty.EUROPEAN.model)
        asked = {name for name, value in options.to_json().items() if _GREEDY.get(name) != value}
        specialty = None
        if options.translates:
            specialty = Specialty.TRANSLATING
        elif not asked <= self._european.options.declarations().keys():
            specialty = Specialty.GENERAL
        elif set(languages) <= set(european):
            specialty = Specialty.EUROPEAN
        elif len(languages) == 1 or options.detects_per_utterance:
            specialty = Specialty.GENERAL
        return AutoWindowDecoder(self._members, options, languages, european, specialty)
