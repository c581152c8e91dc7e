"""Tells a finished sentence from an unfinished one, which is waited for longer."""

LONGEST_EXTRA_SECONDS = 1.0


def extra_seconds(text: str) -> float:
    """How much longer than usual a silence after this text must last to end the turn."""
    is_finished = text.endswith(tuple(".?!。？！")) and not text.endswith("...")
    return 0 if is_finished or not text else LONGEST_EXTRA_SECONDS
