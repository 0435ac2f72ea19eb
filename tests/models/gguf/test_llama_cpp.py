"""Files that llama.cpp writes, and what it computes from them.

REPRISE_LLAMA_CONVERTER is the path of its convert_hf_to_gguf.py, and REPRISE_LLAMA_BIN the folder
of llama-quantize, llama-imatrix and llama-perplexity. REPRISE_LLAMA_OLD_CONVERTER is a converter
from before tensors were joined, such as that of August 2026. `pytest -s` prints the errors.
"""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import gguf
import numpy as np
import pytest
import torch
from safetensors.torch import load_file, save_file

from tests.support import mixtures
from tests.support.adapters import save_lora
from tests.support.checkpoints import save_seeded, save_seeing
from tests.support.command import ROOT
from tests.support.gguf_files import assert_has_tensors
from tests.support.pictures import png, question

CONVERTER = os.environ.get("REPRISE_LLAMA_CONVERTER")
OLD_CONVERTER = os.environ.get("REPRISE_LLAMA_OLD_CONVERTER")
PROGRAMS = Path(os.environ.get("REPRISE_LLAMA_BIN", ""))
CONTEXT = 384
CHUNKS = 2
NEED_IMPORTANCE = ["IQ3_S", "IQ3_XXS", "IQ2_XS", "IQ1_S"]

pytestmark = pytest.mark.skipif(not CONVERTER, reason="REPRISE_LLAMA_CONVERTER is not set")


def call(*command) -> None:
    done = subprocess.run([*map(str, command)], capture_output=True, text=True, errors="replace")
    assert done.returncode == 0, done.stderr[-2000:]


def save_hybrid(folder: Path, smollm: Path) -> None:
    """The converter takes only tokenizers that it knows, and wants an MTP layer."""
    save_seeded("qwen3_5_wide", folder, vocab_size=49152)
    for name in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(smollm / name, folder)
    tensors = load_file(folder / "model.safetensors")
    for name in [name for name in tensors if name.startswith("model.layers.3.")]:
        tensors[name.replace("model.layers.3", "mtp.layers.0")] = tensors[name].clone()
    for name in ["norm", "pre_fc_norm_embedding", "pre_fc_norm_hidden"]:
        tensors[f"mtp.{name}.weight"] = tensors["model.norm.weight"].clone()
    tensors["mtp.fc.weight"] = tensors["model.layers.3.mlp.down_proj.weight"].clone()
    save_file(tensors, folder / "model.safetensors")
    config = json.loads((folder / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"mtp_num_hidden_layers": 1}))


@pytest.fixture(scope="module", params=["smollm", "qwen3_5"])
def converted(request, smollm, tmp_path_factory) -> tuple[Path, Path]:
    """A checkpoint, and its file in bf16."""
    folder = tmp_path_factory.mktemp(request.param)
    source = smollm if request.param == "smollm" else folder
    if source == folder:
        save_hybrid(folder, smollm)
    file = folder / f"{request.param}-BF16.gguf"
    call(sys.executable, CONVERTER, source, "--outtype", "bf16", "--outfile", file)
    return source, file


def peer_logprobs(file: Path, text: Path, chunks: int = CHUNKS) -> tuple[np.ndarray, np.ndarray]:
    """The tokens of each chunk, and the distributions that predict its second half."""
    saved = text.with_suffix(".logits")
    sizes = "-c", CONTEXT, "-b", CONTEXT, "--chunks", chunks
    call(PROGRAMS / "llama-perplexity", "-m", file, "-f", text, *sizes, "--save-all-logits", saved)
    data = saved.read_bytes()
    vocabulary = int(np.frombuffer(data, np.int32, 1, 12)[0])
    tokens = np.frombuffer(data, np.int32, chunks * CONTEXT, 20).reshape(chunks, CONTEXT)
    # A row is a scale and a least value, and then 16 bits for each token.
    rows = np.frombuffer(data, np.uint16, offset=20 + tokens.nbytes).reshape(-1, vocabulary + 4)
    scale, least = rows[:, :4].copy().view(np.float32).T
    return tokens, rows[:, 4:] * scale[:, None] + least[:, None]


def own_logprobs(reprise, model: Path, tokens: np.ndarray) -> np.ndarray:
    cut = CONTEXT // 2 + 1
    requests = [{"prompt": chunk[:cut], "candidates": [chunk[cut:]]} for chunk in tokens.tolist()]
    answers = reprise.scores(requests, model)
    return np.concatenate([answer["candidates"][0]["token_logprobs"] for answer in answers])


def importance_options(file: Path) -> list:
    matrix = file.with_name(f"imatrix-{file.name}")
    if not matrix.exists():
        options = "-f", ROOT / "docs/runtime.md", "-c", CONTEXT, "--chunks", 4
        call(PROGRAMS / "llama-imatrix", "-m", file, "-o", matrix, *options)
    # The matrix has no entries for the hybrid's MTP layer.
    return ["--imatrix", matrix, "--tensor-type", r"blk\.4\.=q4_0"]


def test_undoes_the_converters_changes(build, converted):
    assert_has_tensors(build, converted[1], converted[0])


@pytest.mark.skipif(not OLD_CONVERTER, reason="REPRISE_LLAMA_OLD_CONVERTER is not set")
def test_old_and_new_converters_give_the_same_bits(reprise, converted, tmp_path):
    def convert(script: str, name: str, *options: str) -> Path:
        file = tmp_path / name
        call(sys.executable, script, converted[0], "--outtype", "q8_0", "--outfile", file, *options)
        return file

    def stems(file: Path) -> set[str]:
        return {tensor.name.split(".")[-2] for tensor in gguf.GGUFReader(file).tensors}

    requests = [{"prompt": list(range(100, 190)), "max_tokens": 8, "temperature": 0}]
    old, new = convert(OLD_CONVERTER, "old.gguf"), convert(CONVERTER, "new.gguf", "--fuse-qkv")
    assert "attn_q" in stems(old) - stems(new)
    assert reprise.answers(requests, new) == reprise.answers(requests, old)
    if "ssm_out" not in stems(old):
        return
    assert {"attn_qkv_gate", "ssm_beta_alpha"} <= stems(new) - stems(old)
    convert(CONVERTER, "mtp-trunk.gguf", "--mtp")
    trunk = convert(CONVERTER, "trunk.gguf", "--no-mtp")
    drafts = "--spec", 4, "--drafter", "mtp"
    assert reprise.answers(requests, trunk, *drafts) == reprise.answers(requests, old, *drafts)


@pytest.mark.skipif("REPRISE_LLAMA_BIN" not in os.environ, reason="REPRISE_LLAMA_BIN is not set")
@pytest.mark.parametrize("kind", ["BF16", "Q8_0", "Q4_K_M", "Q3_K_M", "IQ4_XS", *NEED_IMPORTANCE])
def test_agrees_with_llama_cpp(reprise, converted, tmp_path, kind):
    source, file = converted
    if kind != "BF16":
        file = file.with_name(file.name.replace("BF16", kind))
        options = importance_options(converted[1]) if kind in NEED_IMPORTANCE else []
        call(PROGRAMS / "llama-quantize", *options, converted[1], file, kind)
    text = Path(shutil.copy(ROOT / "docs/exactness.md", tmp_path))
    text.write_text(text.read_text() + (ROOT / "docs/cache.md").read_text())
    awkward = "e\u0301 नमस्ते 🙂\r\n\t 12345 <|im_end|>" + text.read_text()
    ids = reprise.output("tokenize", file, stdin=awkward)
    assert ids == reprise.output("tokenize", source, stdin=awkward)

    tokens, distributions = peer_logprobs(file, text)
    own_tokens = json.loads(reprise.output("tokenize", file, stdin=text.read_text()))
    assert tokens.ravel().tolist() == own_tokens[: tokens.size]
    targets = tokens[:, CONTEXT // 2 + 1 :].ravel()
    peer = distributions[np.arange(len(targets)), targets]
    # llama.cpp saves nothing that is more than 16 below a row's largest.
    saved = peer > distributions.max(axis=1) - 15.9
    assert saved.mean() > 0.9
    own = own_logprobs(reprise, file, tokens)
    from_peer = np.abs(own - peer)[saved].mean()
    from_source = np.abs(own - own_logprobs(reprise, source, tokens)).mean()
    print(f"\n{file.name}: {from_peer:.4f} from llama.cpp, {from_source:.4f} from the source")
    # Without BLAS, llama.cpp rounds the activations of a quantised product to 8 bits.
    assert from_peer < (0.03 if kind == "BF16" else 0.08)
    if kind == "BF16":
        assert from_source < 0.02
    elif kind != "Q8_0":
        assert from_peer < from_source / 2


@pytest.mark.skipif("REPRISE_LLAMA_BIN" not in os.environ, reason="REPRISE_LLAMA_BIN is not set")
@pytest.mark.parametrize("name", [*mixtures.TYPES, "qwen4_exp"])
def test_converted_mixtures_agree_with_llama_cpp(reprise, smollm, tmp_path, name):
    """In the median, since a rounding can change a row's experts."""
    source, file = tmp_path / name, tmp_path / "model.gguf"
    # A GGUF file cannot say that shares are not normalised, or that a layer has no experts.
    save_seeded(name, source, vocab_size=49152, mlp_only_layers=[], norm_topk_prob=True)
    for each in ["tokenizer.json", "tokenizer_config.json"]:
        shutil.copy(smollm / each, source)
    # The converter knows the sparse layers only by the name that the published configuration has.
    config = source / "config.json"
    config.write_text(config.read_text().replace("qwen_sparse_attention", "full_attention"))
    options = ["--no-mtp"] if name in ["qwen3_5_moe", "qwen3_next", "qwen4_exp"] else []
    call(sys.executable, CONVERTER, source, "--outtype", "bf16", "--outfile", file, *options)
    tokens, distributions = peer_logprobs(file, Path(shutil.copy(ROOT / "docs/cache.md", tmp_path)))
    targets = tokens[:, CONTEXT // 2 + 1 :].ravel()
    own = own_logprobs(reprise, file, tokens)
    from_peer = np.median(np.abs(own - distributions[np.arange(len(targets)), targets]))
    from_source = np.median(np.abs(own - own_logprobs(reprise, source, tokens)))
    print(f"\n{name}: {from_peer:.4f} from llama.cpp, {from_source:.4f} from the source")
    assert from_peer < 0.05 and from_source < 0.03


def own_distributions(build: Path, file: Path, activations: str, tokens: np.ndarray) -> np.ndarray:
    """Those that `peer_logprobs` gives."""
    driver = build / "tests/bin/logits_driver", file, "cpu", "auto", activations, CONTEXT // 2
    logits = b"".join(subprocess.check_output([*map(str, (*driver, *row[:-1]))]) for row in tokens)
    rows = torch.frombuffer(bytearray(logits), dtype=torch.float32)
    return rows.reshape(len(tokens) * (CONTEXT // 2 - 1), -1).log_softmax(1).numpy()


def mean_divergence(reference: np.ndarray, other: np.ndarray) -> float:
    """After both are cut where llama.cpp stops saving them, 16 below a row's largest."""
    p, q = (
        rows.maximum(rows.amax(1, keepdim=True) - 16).log_softmax(1)
        for rows in map(torch.from_numpy, (reference, other))
    )
    return (p.exp() * (p - q)).sum(1).mean().item()


@pytest.mark.skipif("REPRISE_LLAMA_BIN" not in os.environ, reason="REPRISE_LLAMA_BIN is not set")
@pytest.mark.parametrize("converted", ["smollm"], indirect=True)
@pytest.mark.parametrize("kind", ["Q8_0", "Q6_K", "Q4_K_M", "IQ4_XS", "Q4_0"])
def test_int8_activations_err_no_more_than_llama_cpps(build, converted, tmp_path, kind):
    """Each engine is measured against its own run of the bf16 file."""
    plain, file = converted[1], tmp_path / f"{kind}.gguf"
    call(PROGRAMS / "llama-quantize", plain, file, kind)
    text = tmp_path / "text"
    text.write_text("".join((ROOT / f"docs/{page}.md").read_text() for page in ["cache", "plans"]))
    tokens, peer_plain = peer_logprobs(plain, text, chunks=8)
    peer = mean_divergence(peer_plain, peer_logprobs(file, text, chunks=8)[1])
    reference = own_distributions(build, plain, "bf16", tokens)
    bf16, int8 = (
        mean_divergence(reference, own_distributions(build, file, activations, tokens))
        for activations in ["bf16", "int8"]
    )
    print(f"\n{kind}: mean KL {bf16:.5f} with bf16, {int8:.5f} with int8, {peer:.5f} in llama.cpp")
    assert int8 <= peer


def test_a_converted_adapter_has_the_bits_of_its_folder(reprise, converted, tmp_path):
    source, model = converted
    folder, file = save_lora(source, tmp_path / "folder"), tmp_path / "lora.gguf"
    script = Path(CONVERTER).with_name("convert_lora_to_gguf.py")
    call(sys.executable, script, folder, "--base", source, "--outtype", "f32", "--outfile", file)
    request = {"prompt": list(range(100, 190)), "max_tokens": 4, "temperature": 0}
    requests = [request | {"model": name} for name in ("file", "folder")]
    modules = "--lora-modules", f"file={file}", f"folder={folder}"
    first, second = reprise.answers(requests, model, *modules, "--no-cache")
    assert first == second


@pytest.mark.parametrize("kind", ["bf16", "f16", "q8_0"])
def test_a_converted_tower_sees_what_the_checkpoint_does(reprise, tmp_path, kind):
    folder = save_seeing(tmp_path / "model", hidden_size=128, intermediate_size=256)
    file = tmp_path / "mmproj.gguf"
    call(sys.executable, CONVERTER, folder, "--mmproj", "--outtype", kind, "--outfile", file)
    requests = [{"messages": [question(png(0, 480, 320))], "max_tokens": 0, "prompt_logprobs": 0}]
    (own,) = reprise.answers(requests, folder)
    (apart,) = reprise.answers(requests, folder, "--mmproj", file)
    assert apart["prompt_logprobs"] == pytest.approx(own["prompt_logprobs"], abs=0.1)
