"""Mixtures against transformers in fp32. A rounding can change a row's experts, which moves its
logits far. So the free runs compare medians, and the usual bounds hold once the routes are forced.
"""

import os
import random
import subprocess
from pathlib import Path

import pytest
import torch
import transformers as hf
from huggingface_hub import snapshot_download

from tests.reference.real_text import prose_tokens
from tests.support.checkpoints import save_seeded

FACTOR = 2
TOP = 5
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


def own_run(command, build: Path, folder: Path, tokens: list[int]) -> tuple[torch.Tensor, ...]:
    """The log-probabilities after each token, and each layer's experts for it."""
    options = dict(zip(command.options[::2], command.options[1::2], strict=True))
    driver = build / "tests/bin/logits_driver", folder, options["--device"], options["--kernels"]
    output = subprocess.check_output([*map(str, (*driver, "bf16", 0, *tokens))])
    config = hf.AutoConfig.from_pretrained(folder)
    values = torch.frombuffer(bytearray(output), dtype=torch.float32)
    logits, routes = values.tensor_split([len(tokens) * config.vocab_size])
    routes = routes.long().view(-1, len(tokens), config.num_experts_per_tok)
    return logits.view(len(tokens), -1).log_softmax(1), routes


def force_routes(model: hf.PreTrainedModel, routes: torch.Tensor) -> None:
    """Each router keeps its own logits, and gives their shares to these experts."""

    def force(router, experts: torch.Tensor) -> None:
        def replace(_, __, given: tuple) -> tuple:
            is_granite = "Granite" in type(router).__name__
            logits = given[2 if is_granite else 0]
            shares = logits.float().softmax(1).gather(1, experts)
            if getattr(router, "norm_topk_prob", True):
                shares /= shares.sum(1, keepdim=True)
            shares = shares.to(given[1].dtype)
            return (experts, shares, logits) if is_granite else (logits, shares, experts)

        router.register_forward_hook(replace)

    routers = [each for each in model.modules() if type(each).__name__.endswith("TopKRouter")]
    for router, experts in zip(routers, routes.to(model.device), strict=True):
        force(router, experts)


@torch.no_grad()
def references(folder: Path, tokens: list[int], dtype: torch.dtype, routes: torch.Tensor) -> list:
    """With its own routes, and then with those."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    options = {"dtype": dtype, "experts_implementation": "eager"}
    model = hf.AutoModelForCausalLM.from_pretrained(folder, **options).to(device)
    ids = torch.tensor([tokens], device=device)
    free = model(ids, use_cache=False).logits[0]
    force_routes(model, routes)
    forced = model(ids, use_cache=False).logits[0]
    return [logits.float().log_softmax(1).cpu() for logits in (free, forced)]


def compare(command, build: Path, folder: Path, tokens: list[int]) -> None:
    """Scores each next token, and the likeliest few in its place."""
    ours, routes = own_run(command, build, folder, tokens[:-1])
    ids = torch.cat([torch.tensor(tokens[1:])[:, None], ours.topk(TOP).indices], 1)
    exact, rounded = (
        references(folder, tokens[:-1], dtype, routes) for dtype in (torch.float32, torch.bfloat16)
    )
    (our_free, our_forced), (their_free, their_forced) = (
        [(each - truth).gather(1, ids).abs() for each, truth in zip(runs, exact, strict=True)]
        for runs in ([ours, ours], rounded)
    )
    print(
        f"\n{folder.name} {' '.join(command.options)}: "
        f"median error {our_free.median():.5f} against {their_free.median():.5f}; "
        f"forced, mean {our_forced.mean():.5f} against {their_forced.mean():.5f}, "
        f"largest {our_forced.max():.4f} against {their_forced.max():.4f}"
    )
    assert our_free.median() <= FACTOR * their_free.median()
    assert our_forced.mean() <= FACTOR * their_forced.mean()
    assert our_forced.max() <= FACTOR * their_forced.max()


@pytest.mark.parametrize("name", ["qwen3_5_moe", "qwen3_next", "qwen3_moe", "granitemoe"])
def test_seeded_checkpoints(anywhere, build, tmp_path, name):
    save_seeded(name, tmp_path / name)
    compare(anywhere, build, tmp_path / name, random.Random(0).choices(range(300), k=701))


@pytest.mark.skipif("REPRISE_LARGE_TESTS" not in os.environ, reason="set REPRISE_LARGE_TESTS")
def test_real_weights(anywhere, build):
    try:
        folder = Path(snapshot_download(GRANITE))
    except OSError as error:
        pytest.skip(f"{GRANITE} cannot be had: {error}")
    compare(anywhere, build, folder, prose_tokens(folder)[:257])
