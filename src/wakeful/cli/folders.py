"""Searches a folder for recordings, and tells the user of whatever else is in it."""

import os
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import ExitStack
from pathlib import Path

from wakeful.cli.console import some_of, tell
from wakeful.errors import AudioError


def _suffixes(names: str) -> frozenset[str]:
    return frozenset(f".{name}" for name in names.split())


# A file with one of these is an input even if it is broken. Any other is judged by its content.
_MEDIA = _suffixes(
    """3g2 3ga 3gp aac ac3 aif aifc aiff al amr ape asf au avi awb caf dts eac3 flac flv g722 gsm
    m2ts m4a m4b m4v mka mkv mov mp2 mp3 mp4 mpeg mpg mpga mts mxf oga ogg ogv opus sln spx ts ul
    vob w64 wav wave weba webm wma wmv wv"""
)
_NEVER_MEDIA = _suffixes("txt srt vtt tsv json partial jpg jpeg png pdf")


def media_in(folder: Path, complain: Callable[[str], None]) -> list[Path]:
    search = _Search(complain)
    found = list(search.recordings(folder))
    if not found:
        passed = [name for names in search.passed_over.values() for name in names]
        only = f", only {some_of(passed)}" if passed else ""
        complain(f"{folder}: the folder holds no audio or video files{only}")
        return []
    for (reason, _), names in search.passed_over.items():
        tell(f"warning: passed over {some_of(names)}: {reason}")
    return found


class _Search:
    def __init__(self, complain: Callable[[str], None]) -> None:
        self.passed_over = defaultdict[tuple[str, str], list[str]](list)  # by reason and suffix
        self._complain = complain
        self._searched: set[str] = set()
        self._roots = deque[Path]()

    def recordings(self, folder: Path) -> Iterator[Path]:
        """Linked folders come last, so that a file that has a path of its own is found by it."""
        self._roots.append(folder)
        while self._roots:
            for parent, folders, files in os.walk(self._roots.popleft(), onerror=self._unreadable):
                if (real := os.path.realpath(parent)) in self._searched:
                    self._pass_over(Path(parent), "the same folder as one already searched")
                    folders.clear()
                    continue
                self._searched.add(real)
                folders[:] = [name for name in sorted(folders) if self._enters(Path(parent, name))]
                yield from filter(self._takes, (Path(parent, name) for name in sorted(files)))

    def _enters(self, folder: Path) -> bool:
        if folder.name.startswith("."):
            return self._pass_over(folder, "hidden")
        if is_link := os.path.islink(folder):  # noqa: PTH114 (this one never raises)
            self._roots.append(folder)
        return not is_link

    def _takes(self, path: Path) -> bool:
        suffix = path.suffix.lower()
        if path.name.startswith("."):
            return self._pass_over(path, "hidden")
        if not os.path.exists(path):  # noqa: PTH110 (this one never raises)
            return suffix in _MEDIA or self._pass_over(path, "a broken link")
        if not path.is_file():  # reading it could wait for ever
            return self._pass_over(path, "a pipe, socket or device, which is read only if named")
        if suffix in _MEDIA or (suffix not in _NEVER_MEDIA and _holds_sound(path)):
            return True
        return self._pass_over(path, "not recognised as audio or video", suffix)

    def _pass_over(self, path: Path, reason: str, suffix: str = "") -> bool:
        self.passed_over[reason, suffix].append(str(path))
        return False

    def _unreadable(self, error: OSError) -> None:
        self._complain(f"{error.filename}: {error.strerror}")


def _holds_sound(path: Path) -> bool:
    # These load FFmpeg, which a client of the daemon otherwise does without.
    from wakeful.audio.byte_source import ByteSource
    from wakeful.audio.probing import is_media
    from wakeful.audio.source import open_audio

    try:
        with ExitStack() as resources:
            if not is_media(ByteSource(path, resources)):
                return False
        open_audio(path, warn=lambda _: None).close()  # a HEIC photo is an MP4 too
    except AudioError:
        return False
    return True
