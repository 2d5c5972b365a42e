"""One HTTP connection, while no route has it: uvicorn alone would wait for a request's headers for ever."""

import asyncio
from http import HTTPStatus
from typing import Any

from uvicorn.protocols.http.h11_impl import H11Protocol

from muster.client.errors import RequestRefused
from muster.gateway.responses import failure
from muster.model.refusals import RefusalCode

HEAD_BYTES = 64 * 1024


class Connection(H11Protocol):
    def __init__(self, *arguments: Any, head_seconds: float, **named: Any) -> None:
        super().__init__(*arguments, **named)
        self._head_seconds = head_seconds
        self._head_timer: asyncio.TimerHandle | None = None

    def connection_made(self, transport: asyncio.Transport) -> None:  # type: ignore[override]
        super().connection_made(transport)
        self._await_head()

    def data_received(self, data: bytes) -> None:
        super().data_received(data)
        if self._is_answering():
            self._stop_waiting()
        else:  # Also for the rest of a body that was refused unread.
            self._await_head()

    def connection_lost(self, exc: Exception | None) -> None:
        self._stop_waiting()
        super().connection_lost(exc)

    def send_400_response(self, msg: str) -> None:
        fault = f"the request is not valid HTTP/1.1, or its headers are past the limit of {HEAD_BYTES:,} bytes"
        self._hang_up(RequestRefused(RefusalCode.UNREADABLE, fault))

    def _is_answering(self) -> bool:
        return self.cycle is not None and not self.cycle.response_complete

    def _await_head(self) -> None:
        if self._head_timer is None:
            late = RequestRefused("tooSlow", f"the request's headers did not arrive within {self._head_seconds:g} s")
            self._head_timer = self.loop.call_later(self._head_seconds, self._hang_up, late)

    def _stop_waiting(self) -> None:
        if self._head_timer:
            self._head_timer.cancel()
            self._head_timer = None

    def _hang_up(self, error: RequestRefused) -> None:
        if not self.transport.is_closing() and not (self._is_answering() and self.cycle.response_started):
            self.transport.write(_last_response(error))
        if self._is_answering():
            self.cycle.disconnected = True
        self.transport.close()


def _last_response(error: RequestRefused) -> bytes:
    response = failure(error)
    response.headers["Connection"] = "close"
    status = HTTPStatus(response.status_code)
    headers = b"".join(b"%s: %s\r\n" % header for header in response.raw_headers)
    return b"HTTP/1.1 %d %s\r\n%s\r\n%s" % (status, status.phrase.encode(), headers, response.body)
