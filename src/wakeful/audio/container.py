"""Opens a media container, which may open no other file or URL, and chooses its audio track."""

import re
from types import SimpleNamespace
from typing import Any

import av
from av.audio.stream import AudioStream
from av.container import InputContainer
from av.stream import Disposition

from wakeful.audio.parts import FilePart
from wakeful.audio.signatures import is_mono_wav, is_mp4, is_playlist

# Demuxers whose job is to open other files or addresses, and those that take any text for video.
_REFUSED_FORMATS = frozenset(
    {"avisynth", "concat", "dash", "hls", "image2", "imf", "lavfi", "rtp", "rtsp", "sap", "sdp"}
    | {"vapoursynth", "vobsub", "webm_dash_manifest"}
    | {"bin", "tty"}
)
ALLOWED_FORMATS = ",".join(sorted(av.formats_available - _REFUSED_FORMATS))
# PyAV 18 refuses tags that are not UTF-8 unless told otherwise. Later ones have no such argument.
LENIENT_TAGS: dict[str, Any] = (
    {"metadata_errors": "replace"} if av.__version__.startswith("18.") else {}
)
_G711_SUFFIXES = ".ul", ".al"
_PLAYLIST = "it is a playlist, and the files or URLs that it names are never opened"
_NOT_MEDIA = "it is not an audio or video file, or its header is damaged"


def open_container(source: FilePart) -> InputContainer:
    # FFmpeg parses a name for protocols and patterns, so it gets only the extension, which is
    # all that identifies some headerless formats. It says nothing of a file that is joined on.
    extension = re.search(r"\.[A-Za-z0-9]{1,8}$", source.name) if source.is_first else None
    file = SimpleNamespace(name="audio" + (extension[0] if extension else ""), read=source.read)
    if source.seekable:
        file.seek, file.tell = source.seek, source.tell
    options = {
        # Checked before the demuxer reads its header.
        "format_whitelist": ALLOWED_FORMATS,
        # Checked before anything is opened, `file:` included. No protocol has this name.
        "protocol_whitelist": "none",
    }
    if extension and extension[0].lower() in _G711_SUFFIXES:
        options["sample_rate"] = "8000"  # FFmpeg takes all headerless sound for 44.1 kHz
    if is_mono_wav(source.head):
        # FFmpeg searches 32 packets of samples for a compressed stream, which takes longer than all
        # the rest of reading a short clip. Those that begin late, as DTS may, pose as stereo.
        options["max_probe_packets"] = "4"
    try:
        opened: InputContainer = av.open(file, "r", container_options=options, **LENIENT_TAGS)
        return opened
    except av.FFmpegError as error:
        source.raise_failure()
        raise source.error(_why_unreadable(source, error)) from error


def choose_track(container: InputContainer, track: int | None, source: FilePart) -> AudioStream:
    """The given track, else the one marked as default, else the first that can be decoded."""
    tracks = container.streams.audio
    if not tracks:
        if is_playlist(source.head):  # some pass for lyrics or subtitles
            raise source.error(_PLAYLIST)
        if container.format.name.endswith("_pipe"):
            raise source.error("it is an image, not audio")
        kind = "is a video with no sound" if container.streams.video else "has no audio track"
        raise source.error(f"it {kind}")
    if track is None:
        stream = max(tracks, key=lambda s: (s.codec_context is not None, _is_default(s)))
    elif track in range(len(tracks)):
        stream = tracks[int(track)]
    else:
        listing = ", ".join(f"{number} ({_describe(s)})" for number, s in enumerate(tracks))
        raise source.error(f"it has no audio track {track!r}; its tracks are {listing}")
    if stream.codec_context is None:
        raise source.error("FFmpeg has no decoder for its audio codec")
    return stream


def has_picture(container: InputContainer) -> bool:
    """Whether there is video, other than cover art."""
    return any(not s.disposition & Disposition.attached_pic for s in container.streams.video)


def _is_default(stream: AudioStream) -> bool:
    return bool(stream.disposition & Disposition.default)


def _describe(stream: AudioStream) -> str:
    codec = stream.codec_context
    facts = [codec.name, codec.layout.name] if codec else ["unknown codec"]
    if stream.language and stream.language.isprintable() and stream.language != "und":
        facts.append(stream.language)
    return ", ".join(facts)


def _why_unreadable(source: FilePart, error: av.FFmpegError) -> str:
    if is_playlist(source.head):
        return _PLAYLIST
    if isinstance(error, av.error.PatchWelcomeError):
        return "FFmpeg does not support this variant of its format"
    if is_mp4(source.head):
        return "its MP4 index is missing or damaged; the file may be cut short"
    if isinstance(error, EOFError):
        return "it ends before any sound begins"
    if isinstance(error, ValueError):  # invalid data, or a refused format
        return _NOT_MEDIA
    hint = "" if source.seekable else "; if its format needs seeking, pass a file, not a pipe"
    return f"{_NOT_MEDIA} ({error.strerror}){hint}"
