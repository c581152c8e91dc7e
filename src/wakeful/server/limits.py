"""What the daemon refuses. `docs/daemon.md` lists these for users."""

UPLOAD_BYTES = 4 << 30
AUDIO_SECONDS = 24 * 3600
JSON_BYTES = 16 << 20
JSON_DEPTH = 64
FORM_FIELDS = 1024
FORM_BYTES = 64 << 20  # of the fields, which are held in memory; each may have an equal share
FRAME_BYTES = 21 << 20  # of a WebSocket message: 15 MiB of audio, in base64
UNSENT_EVENTS = 10_000  # of a live session
CONNECTIONS = 256  # of HTTP, and of Wyoming
LIVE_SESSIONS = 16
WYOMING_EVENT_BYTES = 16 << 20
WYOMING_SECONDS = 600  # of one utterance
STALL_SECONDS = 30.0  # with no byte sent that is due, or none read
MIN_UPLOAD_BYTES_PER_SECOND = 1000  # on average, after that first allowance
GRACE_SECONDS = 5.0  # for work under way, after SIGTERM
COMMAND_SECONDS = 30  # a recording no longer than this overtakes the others
