"""The flag of the services whose replicas elect."""

from muster.bus.election import SESSION_SECONDS
from muster.cli.options import Number, option

session_option = option(
    "--session-timeout",
    type=Number(1, 1800),
    default=SESSION_SECONDS,
    show_default=True,
    metavar="SECONDS",
    help="The silence after which a replica is replaced.",
)
