"""Any failure as a refusal that each protocol can word, and checks of what clients send."""

import json
import logging
import traceback
from typing import Any

from starlette.exceptions import HTTPException

from wakeful.errors import AudioError, ContextError, OptionError, WakefulError
from wakeful.server import limits

logger = logging.getLogger(__name__)


class RefusalError(Exception):
    def __init__(self, status: int, code: str, message: str, param: str | None = None) -> None:
        super().__init__(message)
        self.status, self.code, self.param = status, code, param


def invalid(param: str | None, message: str) -> RefusalError:
    return RefusalError(400, "invalid_value", message, param)


def unknown_model(name: str, known: list[str]) -> RefusalError:
    choices = f"choose from: {', '.join(known)}" if known else "none of its kind is loaded"
    return RefusalError(404, "model_not_found", f"no model {name[:200]!r} here; {choices}", "model")


def refusal_for(error: BaseException) -> RefusalError:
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


def _refuse_constant(name: str) -> None:
    raise ValueError(f"{name} is not a number")


def parse_object(text: str | bytes) -> dict[str, Any]:
    too_deep = invalid(None, f"the JSON is nested more than {limits.JSON_DEPTH} deep")
    try:
        parsed = json.loads(text, parse_constant=_refuse_constant)
    except RecursionError:
        raise too_deep from None
    except ValueError as error:
        raise invalid(None, f"the JSON is malformed: {error}") from None
    if not isinstance(parsed, dict):
        raise invalid(None, "the JSON must be an object")
    level: list[Any] = [parsed]
    for _ in range(limits.JSON_DEPTH):
        members = (m for held in level for m in (held.values() if isinstance(held, dict) else held))
        level = [member for member in members if isinstance(member, dict | list)]
        if not level:
            return parsed
    raise too_deep


_NOUNS = {dict: "an object", list: "a list", str: "text", bool: "true or false"}


def member(fields: dict[str, Any], name: str, kind: type, is_required: bool = False) -> Any:
    """A JSON object's member of the given type, or an empty value if it is absent or null."""
    if (value := fields.get(name)) is None and not is_required:
        return kind()
    if not isinstance(value, kind):
        raise invalid(name, f"{name} must be {_NOUNS[kind]}")
    return value
