"""The commands that explain, run in this process."""

import json

from click.testing import CliRunner

from muster.cli.main import muster


def invoke(*arguments):
    return CliRunner().invoke(muster, list(map(str, arguments)), catch_exceptions=False)


def output(*arguments):
    result = invoke(*arguments)
    assert result.exit_code == 0, result.output
    return result.stdout


def answer(*arguments):
    return json.loads(output(*arguments, "--json"))


def error(*arguments):
    result = invoke(*arguments)
    assert result.exit_code in (1, 2)
    assert not result.stdout
    return result.stderr


def told(views, cluster):
    """The flags that read the views of a story of `tests.core.cluster`."""
    return "--views", views.project(cluster.log).url
