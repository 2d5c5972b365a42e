"""The Unix account of this process, which is who a caller is where no token says it."""

import grp
import os
import pwd
from contextlib import suppress


def own_user() -> str:
    """A container may run under a number that has no name."""
    with suppress(KeyError):
        return pwd.getpwuid(os.getuid()).pw_name
    return f"uid{os.getuid()}"


def own_groups() -> tuple[str, ...]:
    names = []
    for group in dict.fromkeys([os.getgid(), *os.getgroups()]):
        with suppress(KeyError):
            names.append(grp.getgrgid(group).gr_name)
    return tuple(names)
