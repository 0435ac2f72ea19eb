"""Fixtures that locate the build, shared by every Python test."""

import os
from pathlib import Path

import pytest


@pytest.fixture(scope="session")
def build() -> Path:
    """The CMake build folder: REPRISE_BUILD, or build/ in the checkout."""
    return Path(os.environ.get("REPRISE_BUILD", Path(__file__).parents[1] / "build")).resolve()
