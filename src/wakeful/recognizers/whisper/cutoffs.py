"""The mean log-probabilities of a token by which Whisper's text is judged, from sure to unsure.

The option `logprob_threshold` is one more: below it, a window is sampled again or left out.
"""

CLEAR_LOGPROB = -0.25  # below it, a high voice is tried lower, and a live word waits for a pause
HARD_LOGPROB = -0.42  # below it, a beam search finds better text than a greedy one
GUESSED_LOGPROB = -0.6  # below it, text for voice that the model skipped at first is mostly wrong
IMPROBABLE_LOGPROB = -1.0  # below it, the speech was not understood; as in OpenAI's Whisper
NOISE_LOGPROB = -1.2  # below it, the first few tokens count against the audio being speech
