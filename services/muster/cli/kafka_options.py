"""The flags for Kafka's TLS and SASL.

Each sets its variable for as long as the command runs, and is passed to nobody. So wherever a bus is opened, in the
client, in a thread or in a worker process, there is one place to look: `bus/kafka/security.py`.
"""

import os
from collections.abc import Callable
from typing import Any, TypeVar

import click
from click.core import ParameterSource

F = TypeVar("F", bound=Callable[..., Any])

_FLAGS = {
    "tls": ("true|false", "Whether Kafka speaks TLS. By default it does if any flag below is given."),
    "ca": ("FILE", "The authority that signed the brokers' certificates, if not a public one."),
    "cert": ("FILE", "A client certificate, for brokers that want one."),
    "key": ("FILE", "Its private key, unless that is in the same file."),
    "user": ("NAME", "The user for Kafka's SASL login."),
    "password-file": ("FILE", "Holds that user's password; or set MUSTER_KAFKA_PASSWORD."),
    "sasl": ("MECHANISM", "SCRAM-SHA-512 (the default), SCRAM-SHA-256 or PLAIN."),
}


def kafka_options(command: F) -> F:
    for name, (metavar, explanation) in reversed(_FLAGS.items()):
        command = click.option(
            f"--kafka-{name}",
            envvar=f"MUSTER_KAFKA_{name.replace('-', '_').upper()}",
            show_envvar=True,
            metavar=metavar,
            help=explanation,
            expose_value=False,
            callback=_export,
        )(command)
    return command


def _export(context: click.Context, flag: click.Parameter, value: str | None) -> None:
    if value is None or context.get_parameter_source(str(flag.name)) is not ParameterSource.COMMANDLINE:
        return
    variable = str(flag.envvar)
    before = os.environ.get(variable)
    os.environ[variable] = value
    context.call_on_close(lambda: os.environ.pop(variable) if before is None else os.environ.update({variable: before}))
