"""What every call passes before its view, so that no route can forget it.

The token must have the route's scope, a named workspace narrows what it reaches, and whatever the
route would ignore is refused.
"""

import json
from collections import Counter
from collections.abc import Callable
from typing import Any

from django.http import HttpRequest, HttpResponseBase
from ninja.operation import Operation
from ninja.parser import Parser
from ninja.security import HttpBearer
from pydantic_core import from_json

from polling.access import Access
from polling.api.errors import Refusal, invalid
from polling.api.inputs import use_one_of
from polling.api.limits import MOST_VALUES, largest_body
from polling.api.scope import Request, scopes_of


def note_operation(run: Any) -> Callable[..., HttpResponseBase]:
    """Ninja does not tell an authenticator which operation is being called."""

    def noted(request: Request, **parts: Any) -> HttpResponseBase:
        request.operation = run.__self__
        response: HttpResponseBase = run(request, **parts)
        return response

    return noted


class Token(HttpBearer):
    def authenticate(self, request: Any, token: str) -> Access | None:
        if not (access := Access.of(token)):
            return None
        access.require(*scopes_of(request.operation))
        _check_query(request)
        access = access.narrowed(request.GET.get("workspace"))
        _take_body(request)
        return access


def takes_workspace(tags: list[str] | None) -> bool:
    return tags != ["workspaces"]


def _check_query(request: Request) -> None:
    known = ["workspace"] if takes_workspace(request.operation.tags) else []
    for model in _models(request.operation, "query"):
        known += model.__ninja_flatten_map__
    problems = {}
    for name, values in request.GET.lists():
        if name not in known:
            problems[name] = f"There is no such parameter. {use_one_of(known)}."
        elif len(values) > 1:
            problems[name] = "Give it only once."
        elif not values[0] and name != "q":  # An empty filter would match everything.
            problems[name] = "Give it a value, or leave it out."
        elif "\0" in values[0]:
            problems[name] = "It must have no NUL character."
    if problems:
        raise invalid(**problems)


def _take_body(request: Request) -> None:
    if "requestBody" in (request.operation.openapi_extra or {}):
        return  # It is not JSON. The view reads it, once it has found whose it is.
    request.json = read_json(request, largest_body(request.operation.view_func.__name__))
    if request.json not in (None, {}) and not _models(request.operation, "body"):
        raise invalid(body="This route takes no body. Leave it out.")


def _models(operation: Operation, source: str) -> list[Any]:
    return [model for model in operation.models if model.__ninja_param_source__ == source]


# Reading a call's body, at a cost near its size.


class AlreadyParsed(Parser):
    def parse_body(self, request: Any) -> Any:
        return request.json


def read_json(request: HttpRequest, largest: int) -> Any:
    """None if there is no body."""
    try:
        request._body = body = read_body(request, largest)  # Ninja looks at `request.body`.
        if not body:
            return None
        if _has_too_many_values(body):
            raise Refusal(413, "too_large", f"The body has over {MOST_VALUES:,} values. Send less.")
        # One parser refuses deep nesting and halves of characters, and the other sees repeats.
        from_json(body, allow_inf_nan=False)
        return json.loads(body, object_pairs_hook=_without_repeats)
    except (ValueError, OSError) as error:
        problem = f"The body is not valid JSON: {error}. Send one object, in UTF-8."
        raise Refusal(400, "bad_json", problem) from None


def read_body(request: HttpRequest, largest: int) -> bytes:
    stream, length = request, request.META.get("CONTENT_LENGTH") or ""
    # Under WSGI, Django takes a body with no length to be empty.
    if not length and "Transfer-Encoding" in request.headers and "wsgi.input" in request.META:
        if not request.META.get("wsgi.input_terminated"):
            problem = "This web server cannot read a chunked body. Send it with a Content-Length."
            raise Refusal(411, "length_required", problem)
        stream = request.META["wsgi.input"]
    if int(length or 0) > largest or len(body := stream.read(largest + 1)) > largest:
        raise Refusal(413, "too_large", f"The body is over {largest // 1024:,} KiB. Send less.")
    return body


def _has_too_many_values(body: bytes) -> bool:
    """Judged before parsing, since a parsed value can take thirty times the room of its text."""
    unescaped = body.replace(b"\\\\", b"").replace(b'\\"', b"")
    # A value and its name have four quotes between them.
    between_strings = b"".join(unescaped.split(b'"', 4 * MOST_VALUES)[::2])
    return sum(map(between_strings.count, b",[{")) > MOST_VALUES


def _without_repeats(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if repeated := [name for name, n in Counter(name for name, _ in pairs).items() if n > 1]:
        raise invalid(**dict.fromkeys(repeated, "Give it only once."))
    return dict(pairs)
