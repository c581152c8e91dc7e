"""Any failure as a refusal, which every HTTP route gives in the form of OpenAI's errors."""

import json
import logging
import traceback

from starlette.exceptions import HTTPException
from starlette.responses import Response

from wakeful.errors import AudioError, ContextError, OptionError, WakefulError

logger = logging.getLogger(__name__)

_MAX_MESSAGE_CHARACTERS = 1000  # it may quote what the client sent


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message[:_MAX_MESSAGE_CHARACTERS])
        self.status, self.code, self.param = status, code, param

    def fields(self) -> dict[str, str | None]:
        kind = "server_error" if self.status >= 500 else "invalid_request_error"
        if self.status == 429:
            kind = "rate_limit_error"
        return {"message": str(self), "type": kind, "param": self.param, "code": self.code}

    def body(self) -> str:
        return json.dumps({"error": self.fields()})

    def response(self) -> Response:
        advice = {"retry-after": "1"} if self.status == 429 else {"x-should-retry": "false"}
        return Response(self.body(), self.status, advice, "application/json")


def invalid(param: str | None, message: str) -> RefusalError:
    return RefusalError(400, "invalid_value", message, param)


def unknown_model(name: str, known: list[str]) -> RefusalError:
    choices = f"choose from: {', '.join(known)}" if known else "none of its kind is loaded"
    return RefusalError(404, "model_not_found", f"no model {name[:200]!r} here; {choices}", "model")


def no_voice() -> RefusalError:
    message = "this daemon has no voice; start it with --voice"
    return RefusalError(404, "model_not_found", message, "model")


def refusal_for(error: BaseException) -> RefusalError:
    """Convert an error, and drop its traceback, which holds the request in a reference cycle."""
    refusal = _as_refusal(error)
    error.__traceback__ = error.__context__ = error.__cause__ = None
    return refusal


def _as_refusal(error: BaseException) -> RefusalError:
    match error:
        case RefusalError():
            return error
        case HTTPException():
            return RefusalError(error.status_code, "invalid_request", error.detail)
        case AudioError():
            return RefusalError(400, "invalid_audio", str(error), "file")
        case ContextError():
            return RefusalError(400, "context_length_exceeded", str(error), "messages")
        case OptionError():
            return invalid(None, str(error))
        case WakefulError():
            return RefusalError(503, "unavailable", str(error))
        case MemoryError() | OSError():
            cause = getattr(error, "strerror", None) or "out of memory"
            return RefusalError(503, "unavailable", f"the daemon lacks a resource: {cause}")
    # Its message might quote what a user said, so only its place is logged.
    place = "".join(traceback.format_tb(error.__traceback__))
    logger.error("%s at\n%s", type(error).__name__, place)
    return RefusalError(500, "internal_error", "the daemon failed; its log says where")
