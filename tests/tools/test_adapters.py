"""Adapters and control vectors in run, score and verify, and what the cache makes of them."""

import json
import shutil
from pathlib import Path

import pytest
from safetensors.torch import load_file, save_file

from tests.support.adapters import edit_config, save_control_vector, save_lora, write_gguf
from tests.support.command import ROOT, SMALL_HYBRID, parse_answers, results
from tests.support.gguf_files import Conversion
from tests.support.workers import shared_folder

SEEDED = ROOT / "examples/adapter"
TWO_SEEDED = ("--lora-modules", f"a={SEEDED}", f"b={SEEDED}")
REQUEST = {"prompt": list(range(150)), "max_tokens": 4, "temperature": 0, "ignore_eos": True}


@pytest.fixture(scope="module")
def loras(wide, tmp_path_factory) -> Path:
    """The folders "0" and "1"."""

    def fill(folder: Path) -> None:
        for seed in range(2):
            save_lora(wide, folder / str(seed), seed)

    return shared_folder(tmp_path_factory, "loras", fill)


def hits(command, cache: Path, requests: list[dict], *model) -> list[int]:
    """From a new process on that folder. Every answer is compared with a cold run's."""
    options = "--cache-dir", cache, "--cache-restore", "always", "--parallel", 1
    answers = command.answers(requests, *model, *options)
    assert results(answers) == results(command.answers(requests, *model, "--no-cache"))
    return [answer["usage"]["cached_tokens"] for answer in answers]


def test_verify_mixes_adapters_in_a_batch(anywhere):
    assert "ok    an adapter: batch neighbours" in anywhere.output(
        "verify", *SMALL_HYBRID, *TWO_SEEDED
    )


@pytest.mark.parametrize(
    "shape, options",
    [
        ("small-hybrid", ("--spec", 4)),
        ("small-hybrid", ("--weights", "q4_0", "--activations", "int8")),
        ("small-llama", ("--weights", "q8_0")),
        ("small-mixture", ()),
        ("small-sparse", ()),
    ],
)
def test_a_row_has_its_own_adapters_bits_or_the_models(anywhere, shape, options):
    model = ROOT / "examples/shapes" / shape, "--random-weights", *options
    requests = [REQUEST | {"model": "a"}, REQUEST, REQUEST | {"model": "b"}]
    mixed = results(anywhere.answers(requests, *model, *TWO_SEEDED, "--parallel", 3))
    assert len(set(mixed)) == 3
    assert mixed[1:2] == results(anywhere.answers([REQUEST], *model))
    assert mixed[2:] == results(
        anywhere.answers(requests[2:], *model, "--lora-modules", f"b={SEEDED}")
    )


def test_an_entry_belongs_to_an_adapters_contents(anywhere, wide, loras, tmp_path):
    folder = shutil.copytree(loras / "0", tmp_path / "adapter")
    adapted = REQUEST | {"model": "a"}

    def found(requests: list[dict], *modules: str) -> list[bool]:
        counts = hits(anywhere, tmp_path / "cache", requests, wide, "--lora-modules", *modules)
        return [count > 0 for count in counts]

    namesake = REQUEST | {"cache_salt": "a"}
    assert found([adapted, namesake, REQUEST, adapted], f"a={folder}") == [False] * 3 + [True]
    assert found([adapted, namesake], f"a={loras / '1'}") == [False, True]
    tensors = load_file(folder / "adapter_model.safetensors")
    tensors[max(tensors)][-1, -1] += 0.25
    save_file(tensors, folder / "adapter_model.safetensors")
    assert found([adapted], f"a={folder}") == [False]
    assert found([adapted], f"a={edit_config(folder, lora_alpha=5)}") == [False]
    assert found([REQUEST | {"model": "renamed"}], f"renamed={loras / '0'}") == [True]


def test_an_entry_belongs_to_a_control_vectors_values(anywhere, wide, tmp_path):
    file = tmp_path / "vector.gguf"

    def is_found(*options) -> bool:
        return hits(anywhere, tmp_path / "cache", [REQUEST], wide, *options) != [0]

    save_control_vector(file, range(1, 4), 256)
    assert not is_found()
    assert not is_found("--control-vector", file)
    assert is_found("--control-vector-scaled", f"{file}:1")
    assert not is_found("--control-vector-scaled", f"{file}:0.5")
    assert not is_found("--control-vector", file, "--control-vector-layers", "1-2")
    save_control_vector(file, range(1, 4), 256, seed=1)
    assert not is_found("--control-vector", file)


def test_scores_take_an_adapter(reprise, wide, loras):
    model = wide, "--lora-modules", f"a={loras / '0'}"
    request = {"prompt": REQUEST["prompt"], "candidates": [[1, 2], [3]]}
    plain, adapted = reprise.scores([request, request | {"model": "a"}], *model)
    whole = {"prompt": [*REQUEST["prompt"], 1, 2], "max_tokens": 0, "prompt_logprobs": 0}
    (cold,) = reprise.answers([whole], *model, "--adapter", "a")
    assert adapted["candidates"][0]["token_logprobs"] == cold["prompt_logprobs"][-2:]
    assert adapted["candidates"] != plain["candidates"]


def test_a_gguf_adapter_has_the_bits_of_its_folder(reprise, wide, loras, tmp_path):
    conversion = Conversion(wide)
    tensors = {}
    for name, values in load_file(loras / "0/adapter_model.safetensors").items():
        module, factor = name.removeprefix("base_model.model.").split(".lora_")
        matrix = module + ".weight"
        order = conversion.order_of(matrix, conversion.twin[matrix].shape)
        moves_it = (len(order) == 2) == factor.startswith("A")
        stored = f"{conversion.stored_name(matrix)}.lora_{factor[0].lower()}"
        tensors[stored] = values.numpy()[order] if moves_it else values.numpy()
    keys = {"general.type": "adapter", "adapter.type": "lora", "adapter.lora.alpha": 4.0}
    file = write_gguf(tmp_path / "lora.gguf", "qwen35", keys, tensors)
    modules = "--lora-modules", f"file={file}", f"folder={loras / '0'}"
    requests = [REQUEST | {"model": name} for name in ("file", "folder")]
    for model in (wide, conversion.write(tmp_path / "model.gguf")):
        first, second = results(reprise.answers(requests, model, *modules, "--no-cache"))
        assert first == second


@pytest.mark.parametrize(
    "change, words",
    [
        ({"use_dora": True}, "DoRA is not supported"),
        ({"modules_to_save": ["lm_head"]}, "replacing whole modules is not supported"),
        ({"peft_type": "IA3"}, "only LORA is supported"),
        ({"bias": "all"}, "trained biases are not supported"),
        ({"init_lora_weights": "pissa"}, "convert the adapter to plain LoRA"),
        ({"alpha_pattern": {"(": 1}}, "no regular expression"),
    ],
)
def test_variants_are_refused_by_name(reprise, wide, loras, tmp_path, change, words):
    folder = edit_config(shutil.copytree(loras / "0", tmp_path / "a"), **change)
    assert words in reprise.refusal("run", wide, "--lora-modules", f"a={folder}")


def test_other_mistakes_are_named(reprise, wide, hybrid, loras, tmp_path):
    modules = "--lora-modules", f"a={loras / '0'}"
    assert "A of layers.0." in reprise.refusal("run", hybrid, *modules)
    head = save_lora(wide, tmp_path / "head", target_modules=["lm_head"])
    assert "lm_head" in reprise.refusal("run", wide, "--lora-modules", f"a={head}")
    assert "is not NAME=PATH" in reprise.refusal("run", wide, "--lora-modules", "a", status=2)
    reprise.output("compile", wide, "-o", tmp_path / "a.rpx")
    assert "takes no adapters" in reprise.refusal("run", tmp_path / "a.rpx", *modules)
    line = json.dumps(REQUEST | {"model": "b"})
    (answer,) = parse_answers(
        reprise.call("run", wide, *modules, "--requests", "-", stdin=line).stdout
    )
    assert "neither this model's name nor a loaded adapter's" in answer["error"]["message"]
    save_control_vector(tmp_path / "v.gguf", range(1, 3), 100)
    assert "direction.1" in reprise.refusal("run", wide, "--control-vector", tmp_path / "v.gguf")
