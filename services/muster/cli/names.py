"""Names as users type them."""

import click

from muster.model.base import shorten


def _name(text: str) -> str:
    try:
        text.encode()
    except UnicodeError:  # No log holds such a name, and no database takes it.
        raise click.BadParameter(f"{shorten(text)!a} is not valid Unicode.") from None
    return text


NAME = click.types.FuncParamType(_name)
