from pathlib import Path

import pytest

from tests.support.checkpoints import save_seeded, save_tokenizer
from tests.support.gguf_files import PACKED, Conversion, in_turn


@pytest.fixture(scope="session")
def wide(tmp_path_factory: pytest.TempPathFactory) -> Path:
    """A seeded Qwen3.5 whose rows are whole blocks of 256, with 6 value heads on 2 key heads."""
    folder = tmp_path_factory.mktemp("wide")
    save_seeded("qwen3_5_wide", folder)
    save_tokenizer(folder)
    return folder


@pytest.fixture(scope="session")
def mixed(wide: Path, tmp_path_factory: pytest.TempPathFactory) -> Path:
    """It as a GGUF file that has every type, and gates and ups that differ in theirs."""
    path = tmp_path_factory.mktemp("mixed") / "mixed.gguf"
    return Conversion(wide, in_turn(*PACKED, "F32", "F16", "BF16")).write(path)
