"""Fixtures that locate the build, shared by every Python test."""

import os
from pathlib import Path

import pytest

from tests.support.command import ROOT, Reprise

os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"


@pytest.fixture(scope="session")
def build() -> Path:
    """The CMake build folder: REPRISE_BUILD, or build/ in the checkout."""
    return Path(os.environ.get("REPRISE_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def reprise(build: Path) -> Reprise:
    """The command, on the CPU."""
    return Reprise(build / "bin/reprise", "--device", "cpu")


@pytest.fixture(scope="session", params=["cpu", "cuda", "cuda_portable"])
def anywhere(request: pytest.FixtureRequest, build: Path) -> Reprise:
    """The command on each back end. Without REPRISE_REQUIRE_CUDA a missing GPU is a skip."""
    device, _, kernels = request.param.partition("_")
    command = Reprise(build / "bin/reprise", "--device", device, "--kernels", kernels or "auto")
    probe = command.call("run", ROOT / "examples/shapes/small-llama", "--random-weights")
    if "--device cuda cannot be used" in probe.stderr and "REPRISE_REQUIRE_CUDA" not in os.environ:
        pytest.skip(probe.stderr.strip())
    assert probe.returncode == 0, probe.stderr
    return command


@pytest.fixture(scope="session")
def hybrid(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A small seeded Qwen3.5 as published, with a tokenizer and a chat template."""
    from tests.support.checkpoints import save_seeded, save_tokenizer

    folder = tmp_path_factory.mktemp("hybrid")
    save_seeded("qwen3_5", folder)
    save_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def smollm() -> Path:
    """Real weights, from the Hugging Face cache or the hub."""
    from tests.support.checkpoints import download_smollm

    try:
        return download_smollm()
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be downloaded: {error}")
