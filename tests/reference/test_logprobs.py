"""Log-probabilities are as close to transformers in fp32 as its own bf16 run is, within 2 times."""

import functools
import json
import os
import random
from pathlib import Path

import pytest
import torch
import transformers as hf

from tests.reference.bounds import FACTOR, SCORE_PROMPT, assert_within_bounds
from tests.reference.real_text import TOKENS, prose_tokens, write_cut
from tests.support.checkpoints import save_seeded

STORAGE = {
    "qwen3_5": {"shard_size": "1MB"},
    "qwen3_5_text": {},
    "llama": {"dtype": torch.float32},
    "qwen2": {"dtype": torch.float16},
    "qwen3": {},
}


def seeded_tokens(folder: Path) -> list[int]:
    vocabulary = hf.AutoConfig.from_pretrained(folder).get_text_config().vocab_size
    return random.Random(0).choices(range(vocabulary), k=TOKENS)


@functools.lru_cache(maxsize=2)
@torch.no_grad()
def reference(folder: Path, tokens: tuple[int, ...], dtype: torch.dtype) -> torch.Tensor:
    """Row i scores token i + 1."""
    torch.backends.cudnn.allow_tf32 = False
    device = "cuda" if torch.cuda.is_available() else "cpu"
    model = hf.AutoModelForCausalLM.from_pretrained(folder, dtype=dtype).to(device)
    logits = model(torch.tensor([tokens[:-1]], device=device), use_cache=False).logits[0]
    return logits.float().log_softmax(-1)


def compare(command, folder: Path, tokens: list[int]) -> None:
    (answer,) = command.answers([{"prompt": tokens} | SCORE_PROMPT], folder)
    label = f"{folder.name} {' '.join(command.options)}"
    assert_within_bounds(label, answer, tokens, functools.partial(reference, folder, tuple(tokens)))


@pytest.fixture(scope="session")
def seeded(tmp_path_factory):
    @functools.cache
    def folder_of(name: str) -> Path:
        folder = tmp_path_factory.mktemp("seeded") / name
        save_seeded(name, folder, **STORAGE.get(name, {}))
        return folder

    return folder_of


@pytest.mark.parametrize("name", STORAGE)
def test_seeded_checkpoints(anywhere, seeded, name):
    compare(anywhere, seeded(name), seeded_tokens(seeded(name)))


@pytest.mark.skipif("REPRISE_LARGE_TESTS" not in os.environ, reason="set REPRISE_LARGE_TESTS")
def test_the_full_shape(anywhere, seeded):
    folder = seeded("qwen3.5-0.8b")
    compare(anywhere, folder, seeded_tokens(folder))


def test_real_weights(anywhere, smollm):
    compare(anywhere, smollm, prose_tokens(smollm))


def test_a_cut_of_real_weights(anywhere, request, tmp_path):
    folder = Path(os.environ.get("REPRISE_SMOLLM_CUT", tmp_path / "smollm-cut"))
    if not folder.exists():
        write_cut(request.getfixturevalue("smollm"), folder)
    compare(anywhere, folder, json.loads((folder / "tokens.json").read_text()))


def test_the_fixture_notices_a_dropped_state(seeded, monkeypatch):
    """If each chunk started from zeros, the error would be far past the bound."""
    folder = seeded("qwen3_5")
    tokens = tuple(seeded_tokens(folder))
    exact = reference(folder, tokens, torch.float32)
    allowed = FACTOR * (reference(folder, tokens, torch.bfloat16) - exact).abs().mean()

    module = hf.models.qwen3_5.modeling_qwen3_5
    scan = module.torch_chunk_gated_delta_rule

    def forgetful(*arguments, g, **options):
        g = g.clone()
        g[:, ::64] = -30
        return scan(*arguments, g=g, **options)

    monkeypatch.setattr(module, "torch_chunk_gated_delta_rule", forgetful)
    broken = reference.__wrapped__(folder, tokens, torch.float32)
    assert (broken - exact).abs().mean() > 5 * allowed
