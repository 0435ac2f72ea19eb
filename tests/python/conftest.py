"""The package of the checkout, on the library of the build."""

from collections.abc import Iterator

import pytest

import reprise
from tests.support.server import TRAINED


@pytest.fixture(scope="session", autouse=True)
def built_library(build) -> Iterator[None]:
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("REPRISE_LIBRARY", str(build / "lib/libreprise.so"))
        patch.setenv("PYTHONPATH", reprise.__path__[0].removesuffix("/reprise"))
        yield


@pytest.fixture(scope="module")
def model() -> Iterator[reprise.Model]:
    with reprise.Model(TRAINED, device="cpu", threads=1) as opened:
        yield opened
