"""Defaults and limits that the command's help and `--server` need without loading the engine."""

SPEECH_MODEL = "auto"
LANGUAGE_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
VOICE = "en_US-ljspeech-medium"
MAX_SPOKEN_CHARACTERS = 100_000  # of one text: nearly two hours
MIN_SPEED, MAX_SPEED = 0.25, 4.0  # of speech
PRUNING_BUDGET = 0.005  # the KL divergence, in nats, that dropping shadows may add
BATCH_SIZE = 8  # of windows
# A few cores are bound by arithmetic: two more windows would gain them 2% and cost base 20 MB.
FEW_THREADS, BATCH_SIZE_ON_FEW_THREADS = 4, 6
MAX_BATCH_SIZE = 128  # which a GPU takes if it has the memory: an hour of speech
WINDOWS_ENCODED_TOGETHER = 16  # enough to fill a GPU
MAX_SEQUENCES = 16  # of a window: beams, or samples
TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)  # tried in turn on a window that fails
PORT = 8765
