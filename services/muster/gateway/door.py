"""What every request that the porch does not answer must pass: it is closed, whatever routes are added later."""

from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from http import HTTPStatus
from typing import NamedTuple

import msgspec
from starlette.datastructures import Headers
from starlette.responses import Response
from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muster.client import protocol
from muster.client.errors import RequestRefused
from muster.gateway.settings import Limits
from muster.gateway.tokens import Identity, TokenStore
from muster.model.base import MusterError, shorten
from muster.model.refusals import RefusalCode

_HEADERS = [
    # Names and output are other people's text. No browser is to keep them, or take them for a page.
    (b"cache-control", b"no-store"),
    (b"x-content-type-options", b"nosniff"),
    (b"content-security-policy", b"default-src 'none'; frame-ancestors 'none'"),
]


class Pass(NamedTuple):
    """Routes find it in `request.auth`."""

    caller: Identity
    token: str


class Seats:
    """A bound on how many of something run at once, for each user and in all."""

    def __init__(self, what: str, each: int, in_all: int) -> None:
        self._what = what
        self._each = each
        self._in_all = in_all
        self._taken: Counter[str] = Counter()
        self.count = 0

    @contextmanager
    def take(self, user: str) -> Iterator[None]:
        if self._taken[user] >= self._each:
            raise RequestRefused("tooMany", f"{user} is at the limit of {self._each:,} {self._what} at one time")
        if self.count >= self._in_all:
            raise RequestRefused("tooMany", f"the gateway is at its limit of {self._in_all:,} {self._what} at one time")
        self._taken[user] += 1
        self.count += 1
        try:
            yield
        finally:
            self._taken[user] -= 1
            self.count -= 1


class Door:
    def __init__(self, app: ASGIApp, tokens: TokenStore, pool: str, limits: Limits) -> None:
        self._app = app
        self._tokens = tokens
        self._pool = pool
        self._seats = Seats("requests", limits.requests_per_user, limits.connections)

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        async def send_with_headers(message: Message) -> None:
            if message["type"] == "http.response.start":
                message["headers"] = [*message["headers"], *_HEADERS]
            await send(message)

        try:
            scope["auth"] = admitted = self._admit(Headers(scope=scope))
            with self._seats.take(admitted.caller.user):
                await self._app(scope, receive, send_with_headers)
        except MusterError as error:
            await failure(error)(scope, receive, send_with_headers)

    def _admit(self, headers: Headers) -> Pass:
        scheme, _, token = headers.get("Authorization", "").partition(" ")
        if scheme.lower() != "bearer":
            raise RequestRefused("unauthenticated", "a token is needed: send the header 'Authorization: Bearer TOKEN'")
        caller = self._tokens.identify(token := token.strip())
        if caller is None:
            raise RequestRefused("unauthenticated", "the token is unknown to this gateway, or has been revoked")
        if (pool := headers.get(protocol.POOL, self._pool)) != self._pool:
            raise RequestRefused(RefusalCode.NOT_FOUND, f"this gateway serves pool {self._pool}, not {shorten(pool)!r}")
        return Pass(caller, token)


def json_response(value: object, status: int = HTTPStatus.OK) -> Response:
    return Response(msgspec.json.encode(value), status, media_type="application/json")


def failure(error: MusterError) -> Response:
    problem = protocol.problem_of(error)
    response = json_response(problem, protocol.STATUSES.get(problem.code, HTTPStatus.BAD_REQUEST))
    match response.status_code:
        case HTTPStatus.UNAUTHORIZED:
            response.headers["WWW-Authenticate"] = "Bearer"
        case HTTPStatus.TOO_MANY_REQUESTS | HTTPStatus.SERVICE_UNAVAILABLE:
            response.headers["Retry-After"] = str(protocol.RETRY_SECONDS)
        case HTTPStatus.REQUEST_TIMEOUT:
            response.headers["Connection"] = "close"
    return response
