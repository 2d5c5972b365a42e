"""muster gateway: the HTTP service."""

from contextlib import nullcontext

import click

from muster.bus.connect import open_bus
from muster.cli.gateway_options import gateway_options
from muster.cli.mqtt_options import mqtt_options
from muster.cli.options import bus_options, run_until_stopped, set_up_logging, views_option, warn
from muster.gateway.service import run_gateway
from muster.gateway.settings import GatewaySettings
from muster.gateway.tokens import TokenStore
from muster.link.broker import MqttSettings
from muster.link.mqtt import open_log_source
from muster.views.location import default_views_url


@click.command()
@gateway_options
@mqtt_options
@bus_options
@views_option
def gateway(
    gateway_settings: GatewaySettings, mqtt: MqttSettings | None, bus: str, pool: str, prefix: str, views: str | None
) -> None:
    """Serve a pool over HTTP to the holders of tokens. It needs a projector, and --mqtt to fetch the output of jobs."""

    async def serve() -> None:
        source = open_log_source(mqtt, pool, prefix) if mqtt else nullcontext()
        async with open_bus(bus, pool, prefix) as opened, source as logs:
            url = views or default_views_url(bus, pool, prefix)
            await run_gateway(opened, url, logs=logs, settings=gateway_settings)

    set_up_logging()
    if not TokenStore(gateway_settings.tokens).grants():
        warn(f"{gateway_settings.tokens} holds no token, so nobody is admitted until you run `muster token issue`")
    run_until_stopped(serve())
