"""A real store, and one that misbehaves."""

import subprocess
from collections.abc import Iterator
from uuid import uuid4

import pytest

from scripts.local_s3 import BUCKET, local_s3
from tests.support.command import ROOT
from tests.tools.fleet.mock_s3 import MockS3


@pytest.fixture(scope="session")
def seaweedfs(tmp_path_factory) -> Iterator[dict[str, str]]:
    weed = subprocess.check_output([ROOT / "scripts/weed.sh"], text=True).strip()
    if not weed:
        pytest.skip("SeaweedFS is not installed, and neither is micromamba")
    with local_s3(weed, tmp_path_factory.mktemp("seaweedfs")) as variables:
        yield variables


def configure(monkeypatch, variables: dict[str, str]) -> None:
    for name in ("AWS_ENDPOINT_URL_S3", "AWS_SESSION_TOKEN", "AWS_REGION", "AWS_DEFAULT_REGION"):
        monkeypatch.delenv(name, raising=False)
    for name, value in variables.items():
        monkeypatch.setenv(name, value)


@pytest.fixture
def bucket(seaweedfs, monkeypatch) -> str:
    """An empty prefix of the real store."""
    configure(monkeypatch, seaweedfs)
    return f"s3://{BUCKET}/{uuid4().hex}"


@pytest.fixture
def mock(monkeypatch) -> Iterator[MockS3]:
    with MockS3() as store:
        configure(monkeypatch, store.variables)
        yield store
