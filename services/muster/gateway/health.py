"""The gateway's watch on what it needs, and its metrics."""

import asyncio
import time
from collections.abc import Collection

from starlette.types import ASGIApp, Message, Receive, Scope, Send

from muster.client.lookup import ViewReader
from muster.gateway.log_head import LogHead
from muster.model.base import MusterError
from muster.telemetry.metrics import counter, gauge, histogram
from muster.telemetry.readiness import Dependency

SERVICE = "gateway"
PROBE_SECONDS = 10.0
"""How long the bus or the views may take to answer."""

REQUESTS = counter("gateway_requests", "Requests that were answered.", "route", "status")
REQUEST_SECONDS = histogram("gateway_request_seconds", "The time until a response began.", "route")
STREAMS = gauge("gateway_streams", "Streams of states that are open.")


class Watch:
    def __init__(self, head: LogHead, views: ViewReader, pause: float) -> None:
        self._head = head
        self._views = views
        self._pause = pause
        self.head_seq: int | None = None
        """The log's last event a moment ago. None while the bus does not answer."""

    async def on_bus(self, bus: Dependency) -> None:
        while True:
            try:
                async with asyncio.timeout(PROBE_SECONDS):
                    self.head_seq = await self._head.seq()
                bus.ok()
            except (MusterError, TimeoutError) as error:
                self.head_seq = None
                bus.down(str(error) or f"the bus did not answer within {PROBE_SECONDS:g} s")
            await asyncio.sleep(self._pause)

    async def on_views(self, views: Dependency) -> None:
        """A projector that starts beside the gateway needs a moment to create them, which is not worth a warning."""
        patience = PROBE_SECONDS / 2
        while True:
            try:
                async with asyncio.timeout(PROBE_SECONDS):
                    await self._views.read(lambda found: None, patience=patience)
                views.ok()
            except (MusterError, TimeoutError) as error:
                views.down(str(error) or f"the views did not answer within {PROBE_SECONDS:g} s")
            patience = 0
            await asyncio.sleep(self._pause)


class Measured:
    """A path that is no route counts as `other`, so that strangers cannot make new series."""

    def __init__(self, app: ASGIApp, pool: str, routes: Collection[str]) -> None:
        self._app = app
        self._pool = pool
        self._routes = routes

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        began, route = time.monotonic(), scope["path"] if scope["path"] in self._routes else "other"

        async def send_and_count(message: Message) -> None:
            if message["type"] == "http.response.start":
                REQUESTS.labels(self._pool, route, int(message["status"])).inc()
                REQUEST_SECONDS.labels(self._pool, route).observe(time.monotonic() - began)
            await send(message)

        await self._app(scope, receive, send_and_count)
