"""Which words of a growing phrase can be committed: those on which three passes agree, and
those of which the model is sure."""

from wakeful.speech.live_pass import LiveHypothesis, LivePass
from wakeful.speech.recognizer import WindowDecoder

# The audio may cut through the last word, and what follows often mends the two before it.
_OPEN_WORDS = 3

Tokens = tuple[int, ...]


class Agreement:
    def __init__(self) -> None:
        self.hypothesis = LiveHypothesis()  # of the last pass
        self.has_pass = False
        self.committed: Tokens = ()
        self.times: tuple[float, ...] = ()  # of all the hypothesis's tokens, or none
        self.agreed = 0  # tokens that may be committed
        self._shared = 0  # tokens, by the last two passes

    @property
    def uncommitted(self) -> Tokens:
        return self.hypothesis.tokens[len(self.committed) :]

    @property
    def committed_until(self) -> float:
        return max(self.times[: len(self.committed)], default=0.0)

    def add(self, live: LivePass, hypothesis: LiveHypothesis, decoder: WindowDecoder) -> None:
        before, now, old = self.hypothesis.tokens, hypothesis.tokens, len(self.committed)
        shared = _shared_tokens(before, now, decoder) if before else 0
        sure = 0
        if hypothesis.sure_tokens:
            # Not the word just before a doubt: "you are" may yet become "you're".
            sure = decoder.whole_words(now, old + hypothesis.sure_tokens - 1)
            sure = min(sure, _shared_tokens(now, now, decoder))
        # Words after a skip wait for the final pass, which can still put the missing ones in.
        if hypothesis.times and (skips := live.skips(hypothesis.times)):
            before_skip = decoder.whole_words(now, old + skips[0].tokens_before)
            shared, sure = min(shared, before_skip), min(sure, before_skip)
        self.times = self.times[:old] + hypothesis.times
        self.agreed, self._shared = max(sure, min(shared, self._shared)), shared
        if hypothesis.doubted_from is not None and not live.is_final:
            self.agreed = min(self.agreed, decoder.whole_words(now, old + hypothesis.doubted_from))
        self.hypothesis, self.has_pass = hypothesis, True

    def commit(self, count: int) -> Tokens:
        """Commit at least the first `count` tokens, and return those that are new."""
        old = len(self.committed)
        self.committed = self.hypothesis.tokens[: max(count, old)]
        return self.committed[old:]


def _shared_tokens(before: Tokens, now: Tokens, decoder: WindowDecoder) -> int:
    """How many tokens two passes begin with in common, less the last words."""
    pairs = zip(before, now, strict=False)
    same = next((at for at, (a, b) in enumerate(pairs) if a != b), len(before))
    count = decoder.whole_words(now, min(same, len(before) - 1))
    for _ in range(_OPEN_WORDS - 1):
        count = decoder.whole_words(now, max(0, count - 1))
    return count
