import numpy as np

from support.toy_recognizer import ToyOptions
from wakeful.graph.builder import Builder, dense
from wakeful.graph.protocols import Scratch
from wakeful.runtime.executable import Executable
from wakeful.speech.accounting import WindowResult
from wakeful.speech.live_pass import LiveHypothesis
from wakeful.speech.recognizer import Traits
from wakeful.speech.results import Segment, Word

WORDS = " soft", " loud"
PAUSE_FRAMES = 9


def _graph():
    graph = Builder("toy", exact=True, rows=1)
    peaks = graph.floats("peaks", "rows")
    graph.output("levels", graph.linear(peaks, dense("gain", 1, 1, bias=False)))
    return graph.finish()


class ToyRecognizer:
    def __init__(self, checkpoint, planner):
        self.traits = Traits(["la"], 16_000 * checkpoint.config["window_seconds"], ToyOptions)
        self.programs = [Executable(planner.for_encoding(_graph()), checkpoint)]

    @staticmethod
    def check_config(config, source):
        return config["window_seconds"]

    @staticmethod
    def forecast(checkpoint, planner):
        return [planner.for_encoding(_graph())], {"bursts a second": 1.0}

    def encode(self, samples):
        return np.abs(samples).max(keepdims=True)[None]

    def accepts_draft(self, draft):
        return False

    def new_session(self, lanes, width, draft):
        return ToySession(self.programs[0], lanes, width)

    def window_decoder(self, options, languages):
        return ToyDecoder(options)


class ToySession:
    def __init__(self, program, lanes, width):
        self.program, self.lanes, self.width, self.scratch = program, range(lanes), width, Scratch()

    def share_done(self, lane, need):
        return 0.0

    def step(self, waiting):
        step = {"peaks": np.array(list(waiting.values()))}
        levels = self.program.run(step, {}, self.scratch)["levels"][:, 0]
        return dict(zip(waiting, levels.tolist(), strict=True))


class ToyDecoder:
    warnings = ()
    detects_language_first = is_sequential = False
    max_verified_seconds = 6.0

    def __init__(self, options):
        self.options = options

    def _bursts(self, window):
        cuts = [0, *window.pauses(PAUSE_FRAMES), len(window.voiced)]
        found = []
        for burst in map(window.part, cuts, cuts[1:]):
            level = yield np.abs(burst.samples).max()
            ((start, end),) = WindowResult.unheard(burst).untranscribed
            found.append((int(level > self.options.loud_level), start, end))
        return found

    def speech_probability(self, lane, window):
        yield from ()
        return 0.0

    def transcribe(self, lane, window, language, previous):
        result = WindowResult()
        for token, start, end in (yield from self._bursts(window)):
            words = (Word(WORDS[token], start, end, 1.0),) * self.options.word_timestamps
            result.segments.append(Segment(start, end, WORDS[token], words, language))
        return result

    def extend(self, lane, live):
        tokens = tuple(token for token, _, _ in (yield from self._bursts(live.window)))
        return LiveHypothesis(live.committed + tokens[len(live.committed) :], "la", True)

    def text_of(self, tokens):
        return "".join(WORDS[token] for token in tokens)

    def whole_words(self, tokens, limit):
        return max(0, limit)
