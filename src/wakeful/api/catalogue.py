"""The models that a user would choose among, and what each is good for."""

from dataclasses import dataclass

from wakeful import defaults

_MB = 10**6


@dataclass(frozen=True)
class Offer:
    model: str  # as a command takes it
    kind: str
    download_bytes: int  # roughly
    languages: str
    good_for: str


CATALOGUE = (
    Offer("auto", "speech", 2805 * _MB, "100", "parakeet, or turbo if it must; the default"),
    Offer("tiny", "speech", 155 * _MB, "99", "clear speech in the least memory"),
    Offer("base", "speech", 295 * _MB, "99", "commands and drafts, in little memory"),
    Offer("small", "speech", 970 * _MB, "99", "fewer errors than base, at a quarter of its speed"),
    Offer("parakeet", "speech", 2510 * _MB, "25 European", "text to publish, quickly"),
    Offer("turbo", "speech", 1620 * _MB, "100", "text to publish in other languages; slow"),
    Offer("large-v3", "speech", 3090 * _MB, "100", "translation into English; slower than turbo"),
    Offer(
        "HuggingFaceTB/SmolLM2-135M-Instruct",
        "language",
        272 * _MB,
        "English",
        "the quickest replies",
    ),
    Offer(
        defaults.LANGUAGE_MODEL,
        "language",
        727 * _MB,
        "English",
        "an assistant with tools; the default",
    ),
    Offer(defaults.VOICE, "voice", 64 * _MB, "English", "speaking; needs the voice extra"),
)
