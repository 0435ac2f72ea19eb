import pytest

from tests.support.command import Reprise
from tests.support.simulation import Simulator


@pytest.fixture(scope="session")
def planner(reprise: Reprise) -> Simulator:
    """Plans for the usual GPU, as the command does without --device."""
    return Simulator(Reprise(reprise.binary))


@pytest.fixture(scope="session")
def for_cpu(reprise: Reprise) -> Simulator:
    """Plans for the engine that the `reprise` fixture runs."""
    return Simulator(reprise)
