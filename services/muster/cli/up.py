"""muster up: every service of a pool in one process."""

import asyncio
import logging
import shlex
import socket
import sys
import tempfile
from collections.abc import AsyncIterator, Callable
from contextlib import ExitStack, asynccontextmanager, closing
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

import click
from click.core import ParameterSource
from sqlalchemy import make_url

from muster.agent.accounts import AccountPolicy
from muster.agent.cgroups import DEFAULT_CGROUP
from muster.agent.launcher import Launcher
from muster.agent.machine import survey
from muster.agent.service import run_agent
from muster.agent.store import Retention, Store, open_store
from muster.bridge.reconciler import Timeouts
from muster.bridge.service import run_bridge
from muster.bus.connect import open_bus
from muster.bus.interface import Bus
from muster.bus.waiting import open_when_up
from muster.cli.agent import (
    check_node,
    default_path,
    find_cgroups,
    make_ready,
    no_limits_option,
    node_option,
    secrets_option,
)
from muster.cli.demo import Hints, show_demo
from muster.cli.files import queues_option, valid_queues
from muster.cli.gateway_options import gateway_options
from muster.cli.mqtt_options import mqtt_options
from muster.cli.options import (
    bus_options,
    default_bus,
    note,
    option,
    views_option,
    warn,
)
from muster.cli.service_options import Monitoring, run_service, service_options
from muster.cli.sign_in import SignInLink, print_link
from muster.client.requests import Receipt, await_answer, send
from muster.engine.service import run_engine
from muster.gateway.own import run_own_gateway
from muster.gateway.service import run_gateway
from muster.gateway.settings import DEFAULT_PORT, GatewaySettings
from muster.link.broker import MqttSettings
from muster.link.local import JoinedNetwork, LocalNetwork
from muster.link.logs import attach_log_source
from muster.link.mqtt import MqttNetwork, check_names
from muster.link.wire import Network
from muster.model.base import MusterError
from muster.model.inputs import ConfigSet
from muster.projector.service import run_projector
from muster.simulator.demo import POOL as DEMO_POOL
from muster.simulator.demo import demo_inputs
from muster.simulator.player import Player
from muster.simulator.publisher import paced
from muster.views.location import default_views_url

logger = logging.getLogger(__name__)

_FIRST_JOB = 'muster run --wait -- python -c "print(6*7)"'


class Site(NamedTuple):
    """Where a pool is kept, as the flags say it."""

    bus: str
    pool: str
    prefix: str
    views: str | None

    @property
    def views_url(self) -> str:
        return self.views or default_views_url(self.bus, self.pool, self.prefix)

    @property
    def agent_folder(self) -> Path:
        return self._own_path("agent")

    @property
    def link_file(self) -> Path:
        return self._own_path("dashboard-link")

    def _own_path(self, name: str) -> Path:
        """Beside the default views, whose place is this pool's alone on either kind of bus."""
        views = make_url(default_views_url(self.bus, self.pool, self.prefix)).database
        return Path(str(views).removesuffix("views.db") + name)

    def command(self, *words: str, reads_views: bool = False) -> str:
        """What to type in another terminal."""
        flags = {
            "--bus": (self.bus, default_bus()),
            "--pool": (self.pool, "default"),
            "--prefix": (self.prefix, "muster"),
        }
        given = [word for flag, (value, usual) in flags.items() if value != usual for word in (flag, value)]
        # The URL is not repeated, since it may hold a password.
        return shlex.join(["muster", *words, *given, *(["--views", "URL"] if reads_views and self.views else [])])


class LocalAgent(NamedTuple):
    store: Store
    launcher: Launcher


class Plan(NamedTuple):
    site: Site
    config: str | None
    agent: LocalAgent | None
    mqtt: MqttSettings | None
    gateway: GatewaySettings


@click.command()
@option("--demo", is_flag=True, help="Also play a small GPU cluster, in a pool of its own, and show it live.")
@queues_option
@bus_options
@views_option
@option("--no-agent", is_flag=True, help="Run no jobs on this machine.")
@node_option
@secrets_option
@no_limits_option
@gateway_options
@mqtt_options
@service_options
def up(
    demo: bool,
    queues: Path | None,
    bus: str,
    pool: str,
    prefix: str,
    views: str | None,
    no_agent: bool,
    node: str,
    secrets: Path | None,
    no_limits: bool,
    gateway_settings: GatewaySettings,
    mqtt: MqttSettings | None,
    monitoring: Monitoring,
) -> None:
    """Run the engine, the projector, the gateway with its dashboard, the bridge and an agent in one process.

    Jobs run on this machine, under your account. With --mqtt, agents on other machines can join.
    """
    site = Site(bus, pool, prefix, views)
    if demo:
        monitoring.quieten()
        site, queues, mqtt = _without_variables(site), None, mqtt if _typed("mqtt") else None
    config = valid_queues(queues) if queues else None
    check_names(pool, prefix)
    with ExitStack() as stack:
        agent = None
        if not sys.platform.startswith("linux"):
            warn("an agent runs only on Linux, so this machine takes no jobs")
        elif not no_agent:
            launcher = _own_launcher(node, secrets, no_limits, alone=not mqtt)
            # Its lock also stops a second `muster up` before that one's engine can fence the first.
            agent = LocalAgent(stack.enter_context(open_store(site.agent_folder)), launcher)
            make_ready(launcher)
        plan = Plan(site, config, agent, mqtt, _on_any_port_unless_named(gateway_settings))
        if not demo:
            run_service(_serve(plan), monitoring, pool=pool)
            return
        stage = bus if _typed("bus") else stack.enter_context(tempfile.TemporaryDirectory(prefix="muster-demo-"))
        run_service(_demonstrate(plan, Site(stage, DEMO_POOL, prefix, None)), monitoring)


def _source(parameter: str) -> ParameterSource | None:
    return click.get_current_context().get_parameter_source(parameter)


def _typed(parameter: str) -> bool:
    return _source(parameter) is ParameterSource.COMMANDLINE


def _without_variables(site: Site) -> Site:
    """MUSTER_BUS and MUSTER_VIEWS may name a pool in production, whose engine a demo must not take over from."""
    if _typed("queues"):
        raise click.UsageError("--demo brings its own queues, so it takes no --queues.")
    if site.pool == DEMO_POOL:
        raise click.UsageError(f"--demo plays in the pool {DEMO_POOL}, so --pool must name another.")
    return site._replace(
        bus=site.bus if _typed("bus") else default_bus(), views=site.views if _typed("views") else None
    )


def _own_launcher(node: str, secrets: Path | None, no_limits: bool, *, alone: bool) -> Launcher:
    check_node(node)
    machine = survey({}, {}, "127.0.0.1" if alone else socket.gethostname())
    accounts = AccountPolicy(switch=False)
    cgroups = find_cgroups(None if no_limits else DEFAULT_CGROUP)
    return Launcher(node, machine, accounts, default_path(accounts), secrets, cgroups)


def _on_any_port_unless_named(settings: GatewaySettings) -> GatewaySettings:
    """The owner's commands find the gateway on any port, so the usual one being taken need stop nobody."""
    return replace(settings, or_any_port=_source("port") is ParameterSource.DEFAULT)


async def _serve(plan: Plan) -> None:
    site, on_terminal = plan.site, sys.stderr.isatty()
    tell = logger.info if click.get_current_context().params["log_format"] == "json" else note
    with closing(SignInLink(site.link_file, print_link if on_terminal else None)) as sign_in:
        async with _running(plan, sign_in.keep) as (_, url):
            if not on_terminal:
                tell(f"Dashboard: {sign_in.for_log()}")
            tell(f"Pool {site.pool} is up on {site.bus}, with its gateway at {url}. Ctrl-C stops it.")
            commands = (_FIRST_JOB, site.command("apps", reads_views=True), site.command("watch"))
            for line in ("From another terminal:", *(f"  {command}" for command in commands)):
                tell(line)


async def _demonstrate(plan: Plan, stage: Site) -> None:
    """Two pools, so that neither kind of job can land on the other's nodes. Each has its gateway."""
    commands = [
        f"A real job, from another terminal:  {_FIRST_JOB}",
        f"Real jobs so far:                   {plan.site.command('apps', reads_views=True)}",
        f"The simulated pool:                 {stage.command('queues')}",
    ]
    beside = replace(plan.gateway, port=DEFAULT_PORT + 1 if plan.gateway.or_any_port else 0)
    served = asyncio.Event()
    with closing(SignInLink(stage.link_file)) as simulated, closing(SignInLink(plan.site.link_file)) as real:
        async with (
            _running(plan, real.keep) as (real_bus, _),
            open_bus(stage.bus, stage.pool, stage.prefix) as bus,
            asyncio.TaskGroup() as tasks,
        ):
            tasks.create_task(run_engine(bus))
            tasks.create_task(run_projector(bus, stage.views_url))
            tasks.create_task(Player(bus).play(paced(demo_inputs(), speed=1.0)))
            gateway = run_gateway(
                bus, stage.views_url, logs=None, settings=beside, ready=lambda url: served.set(), invite=simulated.keep
            )
            tasks.create_task(gateway)
            await served.wait()
            await show_demo(
                bus, stage.views_url, real_bus, Hints({"Dashboard": simulated, "Of real jobs": real}, commands)
            )


@asynccontextmanager
async def _running(plan: Plan, invite: Callable[[str], object]) -> AsyncIterator[tuple[Bus, str]]:
    """Gives the bus and the gateway's URL. Leaving waits for the services; if one fails, all stop with its error."""
    site, local = plan.site, LocalNetwork()
    nodes = _all_nodes(plan, local)
    url: asyncio.Future[str] = asyncio.get_running_loop().create_future()
    async with (
        open_when_up("up", site.bus, site.pool, site.prefix) as bus,
        attach_log_source(nodes) as logs,
        asyncio.TaskGroup() as tasks,
    ):
        # Sent before the engine starts, so that it comes before any work that waits on the bus.
        receipt = None if plan.config is None else await send(bus, ConfigSet(config=plan.config))
        tasks.create_task(run_engine(bus))
        tasks.create_task(run_projector(bus, site.views_url))
        tasks.create_task(run_bridge(bus, nodes, Timeouts()))
        if plan.agent:
            tasks.create_task(run_agent(local, plan.agent.store, plan.agent.launcher, Retention()))
        if receipt:
            await _require_accepted(bus, receipt)
        gateway = run_own_gateway(
            bus,
            site.views_url,
            logs=logs,
            settings=plan.gateway,
            bus_address=site.bus,
            prefix=site.prefix,
            ready=lambda address, file: url.set_result(address),
            invite=invite,
        )
        tasks.create_task(gateway)
        yield bus, await asyncio.shield(url)


def _all_nodes(plan: Plan, local: LocalNetwork) -> Network:
    if not plan.mqtt:
        return local
    remote = MqttNetwork(plan.mqtt, plan.site.pool, plan.site.prefix)
    return JoinedNetwork(local, plan.agent.launcher.node, remote) if plan.agent else remote


async def _require_accepted(bus: Bus, receipt: Receipt) -> None:
    if refusal := (await await_answer(bus, receipt, timeout=None)).refusal:
        raise MusterError(f"the engine refused --queues: {refusal.message}")
