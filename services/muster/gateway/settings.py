"""How a gateway is set up. docs/gateway.md lists the limits for users."""

from dataclasses import dataclass, field
from pathlib import Path

from muster.gateway.tokens import default_token_folder

DEFAULT_HOST = "127.0.0.1"
DEFAULT_PORT = 9080


@dataclass(frozen=True, kw_only=True)
class Limits:
    connections: int = 4_000
    requests_per_user: int = 256
    """At one time, streams among them."""
    streams: int = 1_000
    streams_per_user: int = 64
    costly_reads: int = 2
    inputs_per_second: float = 200
    """For each user. Every input stays in the log for ever."""
    input_burst_seconds: float = 10
    head_seconds: float = 10
    body_seconds: float = 10
    catch_up_seconds: float = 10
    stall_seconds: float = 30
    """How long a stream waits for a reader who takes nothing."""
    keep_alive_seconds: float = 15
    watch_seconds: float = 2
    """The pause between two looks at whether the bus and the views answer."""
    remembered_answers: int = 100_000
    remembered_change_bytes: int = 16 * 2**20
    log_bytes: int = 256 * 1024


@dataclass(frozen=True, kw_only=True)
class GatewaySettings:
    host: str = DEFAULT_HOST
    port: int = DEFAULT_PORT
    """0 takes any free one."""
    or_any_port: bool = False
    """If that one is taken."""
    tokens: Path = field(default_factory=default_token_folder)
    tls_cert: Path | None = None
    tls_key: Path | None = None
    allow_plain_http: bool = False
    """Off loopback, where tokens then cross the network in the clear."""
    limits: Limits = Limits()
