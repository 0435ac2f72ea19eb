"""Fixtures that locate the build, shared by every Python test."""

import functools
import os
import subprocess
from pathlib import Path

import pytest

from tests.support.command import ROOT, Reprise
from tests.support.workers import shared_folder, take_own_cores

os.environ["HF_HUB_DISABLE_PROGRESS_BARS"] = "1"
take_own_cores()


@pytest.fixture(scope="session")
def build() -> Path:
    """The CMake build folder: REPRISE_BUILD, or build/ in the checkout."""
    return Path(os.environ.get("REPRISE_BUILD", ROOT / "build")).resolve()


@pytest.fixture(scope="session")
def reprise(build: Path) -> Reprise:
    """The command, on the CPU."""
    return Reprise(build / "bin/reprise", "--device", "cpu")


@functools.cache
def try_out(binary: Path, *options: str) -> subprocess.CompletedProcess:
    """pytest sets `anywhere` up again for each file and back end, and once is enough to know."""
    model = (ROOT / "examples/shapes/small-llama", "--random-weights")
    return Reprise(binary, *options).call("run", *model)


@pytest.fixture(scope="session", params=["cpu", "cuda", "cuda_portable"])
def anywhere(request: pytest.FixtureRequest, build: Path) -> Reprise:
    """The command on each back end. Without REPRISE_REQUIRE_CUDA a missing GPU is a skip."""
    device, _, kernels = request.param.partition("_")
    command = Reprise(build / "bin/reprise", "--device", device, "--kernels", kernels or "auto")
    probe = try_out(command.binary, *command.options)
    if "--device cuda cannot be used" in probe.stderr and "REPRISE_REQUIRE_CUDA" not in os.environ:
        pytest.skip(probe.stderr.strip())
    assert probe.returncode == 0, probe.stderr
    return command


def seeded_with_tokenizer(factory: pytest.TempPathFactory, name: str, model: str) -> Path:
    def fill(folder: Path) -> None:
        from tests.support.checkpoints import save_seeded, save_tokenizer

        save_seeded(model, folder)
        save_tokenizer(folder)

    return shared_folder(factory, name, fill)


@pytest.fixture(scope="session")
def hybrid(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A small seeded Qwen3.5 as published, with a tokenizer and a chat template."""
    return seeded_with_tokenizer(tmp_path_factory, "hybrid", "qwen3_5")


@pytest.fixture(scope="session")
def wide(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A seeded Qwen3.5 whose rows are whole blocks of 256, with 6 value heads on 2 key heads."""
    return seeded_with_tokenizer(tmp_path_factory, "wide", "qwen3_5_wide")


@pytest.fixture(scope="session")
def seeing(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A small seeded Qwen3.5 with a vision tower, whose heads have 72 dimensions."""
    from tests.support.checkpoints import save_seeing

    return shared_folder(tmp_path_factory, "seeing", save_seeing)


@pytest.fixture(scope="session")
def smollm() -> Path:
    """Real weights, from the Hugging Face cache or the hub."""
    from tests.support.checkpoints import download_smollm

    try:
        return download_smollm()
    except OSError as error:
        pytest.skip(f"SmolLM2 cannot be downloaded: {error}")
