"""The collector's routes. Nothing here reads a request's address, or keeps a header."""

import asyncio
from collections.abc import Callable, Sequence
from urllib.parse import parse_qs

from prometheus_client import CollectorRegistry, Counter, generate_latest
from starlette.middleware.cors import CORSMiddleware
from starlette.requests import Request
from starlette.responses import JSONResponse, Response
from starlette.routing import Route, Router
from starlette.types import ASGIApp, Receive, Scope, Send

from beam_ldp.core.errors import InputError
from beam_ldp.counting import wire

from .commits import Committer, Lane
from .intake import Intake

BODY_SECONDS = 10

# The words are fixed, since a bad request might hold a raw value.
_REFUSALS = {
    "unknown_key": (400, "The key is not one of this collector's."),
    "wrong_length": (400, "The body is not a whole number of one spec's messages."),
    "too_slow": (408, "The body did not arrive in time."),
    "too_large": (413, "The body is too large. Send fewer messages at once."),
    "unknown_spec": (422, "The message was not made under this collector's spec."),
    "unavailable": (503, "The reports could not be stored. Send the same bytes again later."),
}
# A device that cached an answer could be recognised by it.
_UNCACHED = {"cache-control": "no-store"}


class _RefusalError(Exception):
    pass


def application(
    intake: Intake,
    committer: Committer,
    documents: dict[str, Callable[[], bytes]],
    keys: Sequence[str] = (),
    origins: Sequence[str] = (),
) -> ASGIApp:
    """`documents` gives the JSON for each path that devices may fetch."""
    registry = CollectorRegistry()

    def health(request: Request) -> Response:
        return Response("ok\n") if committer.is_healthy() else Response("cannot store\n", 503)

    def metrics(request: Request) -> Response:
        return Response(generate_latest(registry), media_type="text/plain; version=0.0.4")

    def document(request: Request) -> Response:
        try:
            content = documents[request.scope["path"]]()
        except InputError:
            return Response("This cannot be read now.\n", 503)
        return Response(content, 200, _UNCACHED, "application/json")

    routes = [
        Route("/reports", _Reports(intake, committer, keys, registry), methods=["POST"]),
        Route("/health", health),
        Route("/metrics", metrics),
        *(Route(path, document) for path in documents),
    ]
    router = Router(routes, redirect_slashes=False)
    return CORSMiddleware(router, origins, ["GET", "POST"], max_age=86_400) if origins else router


class _Reports:
    """Plain ASGI, since Starlette's requests and responses would cost more than storing does."""

    def __init__(
        self, intake: Intake, committer: Committer, keys: Sequence[str], registry: CollectorRegistry
    ) -> None:
        self._intake, self._committer, self._keys = intake, committer, frozenset(keys)
        reports = Counter(
            "beam_ldp_reports", "Reports in well-framed bodies.", ["outcome"], registry=registry
        )
        refusals = Counter(
            "beam_ldp_refusals", "Requests that were refused.", ["reason"], registry=registry
        )
        self._accepted, self._rejected = reports.labels("accepted"), reports.labels("rejected")
        self._refusals = {reason: refusals.labels(reason) for reason in _REFUSALS}

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            accepted, rejected = await self._take(scope, receive)
        except _RefusalError as refusal:
            (reason,) = refusal.args
            self._refusals[reason].inc()
            status, text = _REFUSALS[reason]
            headers = {"retry-after": "5"} if status == 503 else {"connection": "close"}
            response = JSONResponse({"error": reason, "message": text}, status, headers)
            await response(scope, receive, send)
            return
        self._accepted.inc(accepted)
        if rejected:
            self._rejected.inc(rejected)
        body = b'{"accepted":%d,"rejected":%d}' % (accepted, rejected)
        head = [(b"content-type", b"application/json"), (b"content-length", b"%d" % len(body))]
        await send({"type": "http.response.start", "status": 200, "headers": head})
        await send({"type": "http.response.body", "body": body})

    async def _take(self, scope: Scope, receive: Receive) -> tuple[int, int]:
        key = self._key(scope["query_string"])
        body = await self._body(scope, receive)
        start = body[: wire.START_BYTES]
        if (length := self._intake.lengths.get(start)) is None:
            raise _RefusalError("unknown_spec" if len(body) > len(start) else "wrong_length")
        if len(body) % length:
            raise _RefusalError("wrong_length")
        if (accepted := await self._committer.submit(Lane(start, key), body)) is None:
            raise _RefusalError("unavailable")
        return accepted, len(body) // length - accepted

    def _key(self, query: bytes) -> str | None:
        """Free text could carry an identifier, so a key must have been declared."""
        given = parse_qs(query.decode("latin-1")).get("key") if query else None
        if given is None:
            return "" if self._keys else None
        if len(given) > 1 or given[0] not in self._keys:
            raise _RefusalError("unknown_key")
        return given[0]

    async def _body(self, scope: Scope, receive: Receive) -> bytes:
        most, body = self._intake.most_bytes, bytearray()
        for name, value in scope["headers"]:
            if name == b"content-length" and float(value) > most:
                raise _RefusalError("too_large")
        try:
            async with asyncio.timeout(BODY_SECONDS):
                while (event := await receive())["type"] == "http.request":
                    body += event["body"]
                    if len(body) > most:
                        raise _RefusalError("too_large")
                    if not event["more_body"]:
                        return bytes(body)
        except TimeoutError:
            raise _RefusalError("too_slow") from None
        raise _RefusalError("wrong_length")  # The device hung up.
