"""Servers of the trained model that the tests share."""

from collections.abc import Iterator
from uuid import uuid4

import pytest

from tests.support.server import TRAINED, Server

SMALL = ("--context", 4096, "--threads", 1)


@pytest.fixture(scope="session")
def server(reprise) -> Iterator[Server]:
    with Server(reprise, TRAINED, *SMALL) as running:
        yield running


@pytest.fixture(scope="session")
def cold(reprise) -> Iterator[Server]:
    with Server(reprise, TRAINED, *SMALL, "--no-cache", "--parallel", 1) as running:
        yield running


@pytest.fixture
def salt() -> dict:
    """Gives a test a cache of its own."""
    return {"cache_salt": uuid4().hex}
