"""Runs the reprise command in a pseudo-terminal."""

import os
from contextlib import closing
from pathlib import Path

import pexpect

from tests.support.command import Reprise


def in_terminal(reprise: Reprise, home: Path, *arguments) -> closing:
    environment = os.environ | {"TERM": "xterm", "LC_ALL": "C", "XDG_STATE_HOME": str(home)}
    environment.pop("NO_COLOR", None)
    words = [*map(str, arguments), *reprise.options]
    child = pexpect.spawn(
        str(reprise.binary), words, env=environment, encoding="utf-8", timeout=120
    )
    child.delaybeforesend = None
    return closing(child)


def until_exit(child: pexpect.spawn, status: int = 0) -> str:
    child.expect(pexpect.EOF)
    assert child.wait() == status, child.before
    return child.before
