"""Mixtures against transformers in fp32. A rounding can change a row's experts, which moves its
logits far. So the free runs compare medians, and the usual bounds hold once the routes are forced.
The same goes for the key blocks that sparse attention picks.
"""

import os
import random
import subprocess
from pathlib import Path

import pytest
import torch
import transformers as hf
from huggingface_hub import snapshot_download

from tests.reference.bounds import FACTOR
from tests.reference.real_text import prose_tokens
from tests.support.checkpoints import save_seeded
from tests.support.qwen4 import tokens_with_ends

TOP = 5
GRANITE = "ibm-granite/granite-3.1-1b-a400m-instruct"


def own_run(command, build: Path, folder: Path, tokens: list[int]) -> tuple[torch.Tensor, ...]:
    """The log-probabilities after each token, and each layer's experts and blocks for it."""
    options = dict(zip(command.options[::2], command.options[1::2], strict=True))
    driver = build / "tests/bin/logits_driver", folder, options["--device"], options["--kernels"]
    output = subprocess.check_output([*map(str, (*driver, "bf16", 0, *tokens))])
    config = hf.AutoConfig.from_pretrained(folder)
    values = torch.frombuffer(bytearray(output), dtype=torch.float32)
    logits, choices = values.tensor_split([len(tokens) * config.vocab_size])
    layers = getattr(config, "layer_types", None) or []
    sparse = layers.count("qwen_sparse_attention")
    each = config.indexer_budget // config.indexer_compress_ratio if sparse else 0
    routes, picks = choices.long().tensor_split([len(choices) - sparse * len(tokens) * each])
    routes = routes.view(-1, len(tokens), config.num_experts_per_tok)
    return (
        logits.view(len(tokens), -1).log_softmax(1),
        routes,
        picks.view(sparse, len(tokens), each),
    )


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


def force_picks(model: hf.PreTrainedModel, picks: torch.Tensor) -> None:
    def force(indexer, blocks: torch.Tensor) -> None:
        positions = torch.arange(len(blocks), device=blocks.device)
        own_blocks = positions // indexer.compress_ratio
        is_open = own_blocks >= (positions[:, None] + 1) // indexer.compress_ratio
        seen = is_open | (own_blocks[None, :, None] == blocks[:, None]).any(2)
        indexer.register_forward_hook(lambda *_: seen[None, None])

    indexers = [each for each in model.modules() if type(each).__name__.endswith("Indexer")]
    for indexer, blocks in zip(indexers, picks.to(model.device), strict=True):
        force(indexer, blocks)


@torch.no_grad()
def references(
    folder: Path, tokens: list[int], dtype: torch.dtype, choices: list, spoil=None
) -> list:
    """With its own routes and picks, and then with those. `spoil` may change the model."""
    device = "cuda" if torch.cuda.is_available() else "cpu"
    torch.backends.cudnn.allow_tf32 = False
    options = {"dtype": dtype, "experts_implementation": "eager"}
    model = hf.AutoModelForCausalLM.from_pretrained(folder, **options).to(device)
    if spoil:
        spoil(model)
    ids = torch.tensor([tokens], device=device)
    free = model(ids, use_cache=False).logits[0]
    force_routes(model, choices[0])
    force_picks(model, choices[1])
    forced = model(ids, use_cache=False).logits[0]
    return [logits.float().log_softmax(1).cpu() for logits in (free, forced)]


def compare(command, build: Path, folder: Path, tokens: list[int], spoil=None) -> None:
    """Scores each next token, and the likeliest few in its place."""
    ours, *choices = own_run(command, build, folder, tokens[:-1])
    ids = torch.cat([torch.tensor(tokens[1:])[:, None], ours.topk(TOP).indices], 1)
    exact, rounded = (
        references(folder, tokens[:-1], dtype, choices, spoil)
        for dtype in (torch.float32, torch.bfloat16)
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
    assert our_free.median() <= FACTOR * their_free.median(), "the error is too large"
    assert our_forced.mean() <= FACTOR * their_forced.mean(), "the error is too large"
    assert our_forced.max() <= FACTOR * their_forced.max(), "the error is too large"


@pytest.mark.parametrize("name", ["qwen3_5_moe", "qwen3_next", "qwen3_moe", "granitemoe"])
def test_seeded_checkpoints(anywhere, build, tmp_path, name):
    save_seeded(name, tmp_path / name)
    compare(anywhere, build, tmp_path / name, random.Random(0).choices(range(300), k=701))


@pytest.mark.parametrize(
    "sizes",
    [
        {},
        {
            "output_gate_type": "silu",
            "norm_topk_prob": False,
            "ple_layer_ids": [1, 3],
            "ngram_size": 5,
        },
    ],
    ids=["as published", "otherwise"],
)
def test_qwen4_far_past_its_budget(anywhere, build, tmp_path, sizes):
    save_seeded("qwen4_exp", tmp_path / "qwen4_exp", **sizes)
    compare(anywhere, build, tmp_path / "qwen4_exp", tokens_with_ends(401))


def lose_indexer_keys(model) -> None:
    """The first of each block, which a cut within the block would have to keep."""

    def lose(_, __, projected: torch.Tensor) -> None:
        projected[:, ::4, -32:] = 0

    for layer in model.model.layers[1::2]:
        layer.self_attn.indexer.index_qk_proj.register_forward_hook(lose)


def lose_an_ngram_id(model) -> None:
    def lose(_, given: tuple) -> tuple:
        return given[0].index_fill(1, torch.tensor(100), 0), *given[1:]

    model.model.layers[0].ple.ple_embedding.register_forward_pre_hook(lose)


def lose_a_conv_row(model) -> None:
    def lose(_, __, normed: torch.Tensor) -> None:
        normed[:, 100] = 0

    model.model.layers[0].ple.norm_conv.register_forward_hook(lose)


@pytest.mark.parametrize("spoil", [lose_indexer_keys, lose_an_ngram_id, lose_a_conv_row])
def test_the_bounds_notice(reprise, build, tmp_path, spoil):
    save_seeded("qwen4_exp", tmp_path)
    command = type(reprise)(reprise.binary, *reprise.options, "--kernels", "auto")
    with pytest.raises(AssertionError, match="the error is too large"):
        compare(command, build, tmp_path, tokens_with_ends(201), spoil)


@pytest.mark.skipif("REPRISE_LARGE_TESTS" not in os.environ, reason="set REPRISE_LARGE_TESTS")
def test_real_weights(anywhere, build):
    try:
        folder = Path(snapshot_download(GRANITE))
    except OSError as error:
        pytest.skip(f"{GRANITE} cannot be had: {error}")
    compare(anywhere, build, folder, prose_tokens(folder)[:257])
