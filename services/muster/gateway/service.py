"""The gateway service: its parts, and uvicorn around them."""

import asyncio
import logging
import socket
import ssl
from collections.abc import AsyncIterator, Callable, Iterator
from contextlib import aclosing, asynccontextmanager, contextmanager
from functools import partial
from typing import cast

import uvicorn
from starlette.types import ASGIApp

from muster.bus.interface import Bus
from muster.client.lookup import ViewReader
from muster.gateway.answers import Answers
from muster.gateway.connection import HEAD_BYTES, Connection
from muster.gateway.door import Seats
from muster.gateway.feed import Feed
from muster.gateway.intake import Intake
from muster.gateway.listener import listen, tls_context, url_of
from muster.gateway.routes import Handlers, build_app
from muster.gateway.settings import GatewaySettings, Limits
from muster.gateway.tokens import TokenStore
from muster.link.logs import LogSource

logger = logging.getLogger(__name__)

IDLE_CONNECTION_SECONDS = 30
"""Well past the time for which clients keep one, so that none is closed just as an input is sent on it."""
FAREWELL_SECONDS = 2


async def run_gateway(
    bus: Bus,
    views_url: str,
    *,
    logs: LogSource | None,
    settings: GatewaySettings,
    tokens: TokenStore | None = None,
    ready: Callable[[str], object] = lambda url: None,
) -> None:
    """Serve until cancelled. `ready` is told the URL once requests are taken. `tokens` overrides the settings'."""
    tokens = tokens or TokenStore(settings.tokens)
    tokens.check_private()
    tls, limits = tls_context(settings), settings.limits
    with listen(settings) as listener:
        answers, feed = Answers(bus, limits.remembered_answers), Feed(bus, limits.remembered_change_bytes)
        await answers.start()
        await feed.start()
        async with aclosing(ViewReader(views_url, bus.pool, limits.catch_up_seconds)) as views:
            handlers = Handlers(
                intake=Intake(bus, answers, views, limits),
                feed=feed,
                views=views,
                logs=logs,
                tokens=tokens,
                streams=Seats("streams", limits.streams_per_user, limits.streams),
                limits=limits,
            )
            async with _serving(build_app(handlers, bus.pool), listener, tls, limits):
                logger.info("pool %s is served at %s", bus.pool, url := url_of(listener, settings))
                try:
                    ready(url)
                    await _follow(answers, feed)
                finally:
                    handlers.stopping = True
                    answers.dismiss()


async def _follow(answers: Answers, feed: Feed) -> None:
    async with asyncio.TaskGroup() as tasks:
        tasks.create_task(answers.follow())
        tasks.create_task(feed.follow())


class _Server(uvicorn.Server):
    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The process decides what a signal means. This server stops by being cancelled."""
        yield


@asynccontextmanager
async def _serving(
    app: ASGIApp, listener: socket.socket, tls: ssl.SSLContext | None, limits: Limits
) -> AsyncIterator[None]:
    config = uvicorn.Config(
        app,
        http=cast(type[asyncio.Protocol], partial(Connection, head_seconds=limits.head_seconds)),
        ws="none",
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=limits.connections,
        h11_max_incomplete_event_size=HEAD_BYTES,
        timeout_keep_alive=IDLE_CONNECTION_SECONDS,
        timeout_graceful_shutdown=FAREWELL_SECONDS,
    )
    logging.getLogger("uvicorn.error").setLevel(logging.ERROR)  # A bug in a route shows nowhere else.
    config.load()
    config.ssl = tls
    server = _Server(config)
    serving = asyncio.create_task(server.serve([listener]))
    try:
        yield
    finally:
        server.should_exit = True
        await serving
