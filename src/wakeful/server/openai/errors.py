"""A refusal as OpenAI's error JSON, which every HTTP route uses."""

import json

from starlette.responses import Response

from wakeful.server.refusals import RefusalError

DONE = "[DONE]"  # ends a stream that has not failed


def error_fields(refusal: RefusalError) -> dict[str, str | None]:
    kind = "server_error" if refusal.status >= 500 else "invalid_request_error"
    if refusal.status == 429:
        kind = "rate_limit_error"
    return {"message": str(refusal), "type": kind, "param": refusal.param, "code": refusal.code}


def error_json(refusal: RefusalError) -> str:
    return json.dumps({"error": error_fields(refusal)})


def error_response(refusal: RefusalError) -> Response:
    advice = {"retry-after": "1"} if refusal.status == 429 else {"x-should-retry": "false"}
    return Response(error_json(refusal), refusal.status, advice, "application/json")
