"""A member's decoder for one request, as work in an `AutoLane`."""

from collections.abc import Sequence
from dataclasses import replace

from wakeful.errors import ModelError
from wakeful.recognizers.auto.members import Member
from wakeful.recognizers.auto.session import AutoLane
from wakeful.speech.accounting import WindowResult
from wakeful.speech.live_pass import FinishedPhrase, LiveHypothesis, LivePass
from wakeful.speech.options import Options
from wakeful.speech.recognizer import Work
from wakeful.speech.windows import Window

# A live session holds the tokens of several models, so each model's ids get a range of their own.
TOKENS_PER_MEMBER = 1 << 20


class Specialist:
    def __init__(self, member: Member, options: Options, languages: Sequence[str]) -> None:
        """It takes those of the options and the languages that its model has."""
        traits = member.recognizer.traits
        self.member, self._first_token = member, member.number * TOKENS_PER_MEMBER
        self.languages = [code for code in languages if code in traits.languages]
        if not self.languages:
            raise ModelError(f"{member.id} does not know {', '.join(languages)}; {member.warning}")
        known = traits.options.declarations()
        own = {name: value for name, value in options.to_json().items() if name in known}
        self.decoder = member.recognizer.window_decoder(traits.options(**own), self.languages)

    def speech_probability(self, lane: AutoLane, window: Window) -> Work[float]:
        return lane.run(self.member, lambda own: self.decoder.speech_probability(own, window))

    def detect_language(self, lane: AutoLane, window: Window) -> Work[dict[str, float]]:
        return lane.run(self.member, lambda own: self.decoder.detect_language(own, window))

    def transcribe(
        self,
        lane: AutoLane,
        window: Window,
        language: str | None,
        previous: WindowResult | None = None,
    ) -> Work[WindowResult]:
        result = yield from lane.run(
            self.member, lambda own: self.decoder.transcribe(own, window, language, previous)
        )
        result.models = [self.member.id] if result.segments else []
        result.warnings += filter(None, [self.member.warning])
        return result

    def extend(self, lane: AutoLane, live: LivePass) -> Work[LiveHypothesis]:
        has_own_context = all(self.wrote(phrase.tokens) for phrase in live.context)
        own_live = replace(
            live,
            context=[
                FinishedPhrase(phrase.window, _own_tokens(phrase.tokens))
                for phrase in (live.context if has_own_context else ())
            ],
            language=live.language if live.language in self.languages else None,
            committed=_own_tokens(live.committed),
            draft=_own_tokens(live.draft) if self.wrote(live.draft) else (),
        )
        found = yield from lane.run(self.member, lambda own: self.decoder.extend(own, own_live))
        tokens = tuple(self._first_token + token for token in found.tokens)
        # The model's own warning is to try another model, which is what `auto` has done.
        return replace(found, tokens=tokens, warnings=list(filter(None, [self.member.warning])))

    def text_of(self, tokens: Sequence[int]) -> str:
        return self.decoder.text_of(_own_tokens(tokens))

    def whole_words(self, tokens: Sequence[int], limit: int) -> int:
        return self.decoder.whole_words(_own_tokens(tokens), limit)

    def wrote(self, tokens: Sequence[int]) -> bool:
        return bool(tokens) and tokens[0] // TOKENS_PER_MEMBER == self.member.number


def _own_tokens(tokens: Sequence[int]) -> tuple[int, ...]:
    return tuple(token % TOKENS_PER_MEMBER for token in tokens)
