"""The mean log-probabilities of a token by which Whisper's text is judged, from sure to unsure.

The option `logprob_threshold` is one more: below it, a window is sampled again or left out.
"""

CLEAR_LOGPROB = -0.25  # below it, a very high voice is tried at a lower pitch
HARD_LOGPROB = -0.42  # below it, a beam search finds better text than a greedy one
POOR_BRIEF_LOGPROB = -0.7  # below it, a brief sound may be noise
POOR_CHANGED_LOGPROB = -0.75  # below it, a detected change of language may be only an accent
POOR_LOGPROB = -0.8  # below it, the encoder's shortcuts may be at fault
IMPROBABLE_LOGPROB = -1.0  # below it, the speech was not understood; as in OpenAI's Whisper
NOISE_LOGPROB = -1.2  # below it, the first few tokens count against the audio being speech
