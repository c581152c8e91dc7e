"""Follows a player's clock through a track's timestamps. All times are in seconds."""

from collections.abc import Callable

# Containers round timestamps and live recorders jitter, by less than this.
JITTER = 0.1
LONGEST_GAP = 3600.0
_MAX_SILENCE = 24 * 3600.0  # in all, so that a tiny file cannot take days to read
_NOTABLE_GAP = 0.5


def format_time(seconds: float) -> str:
    """1:02.5, or 1:01:02.5 from an hour on."""
    minutes, tenths = divmod(round(seconds * 10), 600)
    hours, minutes = divmod(minutes, 60)
    return (f"{hours}:{minutes:02}" if hours else str(minutes)) + f":{tenths / 10:04.1f}"


class Clock:
    """Audio is never dropped or overlapped: a later timestamp can only insert silence."""

    def __init__(
        self, origin: float, end: float | None, longest_gap: float, warn: Callable[[str], None]
    ) -> None:
        self.now = 0.0
        self._origin = origin  # the timestamp of time 0; it moves when a jump is not believed
        self._earlier_origin = origin
        self._end = end  # the last timestamp that the container admits to
        self._longest_gap = longest_gap
        self._warn = warn
        self._silence = 0.0

    def join(self, origin: float, end: float | None, longest_gap: float) -> None:
        """Go on from now with another file's timestamps, which begin at `origin`."""
        self._origin = self._earlier_origin = origin - self.now
        self._end, self._longest_gap = end, longest_gap

    def silence_before(self, timestamp: float, tolerance: float) -> float:
        """How much silence belongs between what has been played and a frame so stamped."""
        gap = timestamp - self._origin - self.now
        if self.now == 0:
            return self._lead_in(timestamp, gap)
        if -1 < gap <= tolerance:
            return 0.0
        has_moved = self._origin != self._earlier_origin
        if has_moved and abs(timestamp - self._earlier_origin - self.now) <= JITTER:
            self._origin = self._earlier_origin  # the end of a run of corrupt timestamps
            return 0.0
        if gap > 0 and self._is_credible(timestamp, gap):
            if gap >= _NOTABLE_GAP:
                span = f"{format_time(self.now)} to {format_time(self.now + gap)}"
                self._warn(f"the track has no audio from {span}")
            self._silence += gap
            return gap
        if gap > 0:
            self._warn(
                f"ignored a jump of {gap:.0f} s in the timestamps at {format_time(self.now)}"
            )
        self._earlier_origin, self._origin = self._origin, timestamp - self.now
        return 0.0

    def _lead_in(self, timestamp: float, gap: float) -> float:
        if JITTER < gap <= LONGEST_GAP:
            return gap
        if gap > LONGEST_GAP:
            self._warn(f"ignored a delay of {gap:.0f} s before the track's first sound")
        self._origin = self._earlier_origin = timestamp
        return 0.0

    def _is_credible(self, timestamp: float, gap: float) -> bool:
        return (
            gap <= self._longest_gap
            and self._silence + gap <= _MAX_SILENCE
            and (self._end is None or timestamp <= self._end + 1)
        )
