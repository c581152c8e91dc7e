"""The signals that ask a process to end."""

import signal


def heeded_terminations() -> list[signal.Signals]:
    """SIGTERM and SIGHUP, leaving out one that the system lacks or that is ignored (nohup)."""
    known = (getattr(signal, name, None) for name in ("SIGTERM", "SIGHUP"))
    return [number for number in known if number and signal.getsignal(number) != signal.SIG_IGN]
