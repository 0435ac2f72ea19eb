"""KV formats and streaming, through the commands."""

import json
import subprocess

import pytest

from tests.support.command import ROOT, SMALL_HYBRID, results

FORMATS = ["fp16", "k16v8", "int8", "int8-rot", "k8v4", "q4_0"]
TRAINED = ROOT / "tests/trained/model"


def rows(reprise, *arguments) -> list[dict]:
    return [json.loads(line) for line in reprise.output("bench", *arguments, "--json").splitlines()]


@pytest.mark.parametrize("kv", FORMATS)
def test_reuse_is_exact_in_every_format(anywhere, kv):
    model = (*SMALL_HYBRID, "--kv", kv)
    assert "checks passed" in anywhere.output("verify", *model)
    # Both benchmarks fail if sharing changes a bit.
    assert rows(anywhere, "tree", *model, "--tokens", "35,256", "--candidates", 8, "--repeats", 1)
    turns = rows(anywhere, "ledger", *model, "--tokens", 1200)
    assert sum(turn["cached_tokens"] > 1000 for turn in turns) > 8


@pytest.mark.parametrize("kv", ["k16v8", "q4_0"])
def test_a_mount_from_ram_moves_the_stored_bytes(anywhere, kv):
    lines = [{"prompt": list(range(1, 200)) * 2, "max_tokens": 3}] * 2
    model = (*SMALL_HYBRID, "--kv", kv)
    answers = anywhere.answers(lines, *model, "--cache-device-mib", 0, "--cache-ram-mib", 64)
    assert (answers[1]["cache"]["tier"], answers[1]["usage"]["cached_tokens"]) == ("ram", 397)
    assert results(answers) == results(anywhere.answers(lines, *model, "--no-cache"))


def test_a_program_fixes_its_format(reprise, tmp_path):
    program = tmp_path / "model.rpx"
    reprise.output("compile", *SMALL_HYBRID, "--kv", "k8v4", "-o", program)
    assert "k = int8, v = q4_0_rot" in reprise.output(
        "compile", *SMALL_HYBRID, "--kv", "k8v4", "--emit", "import"
    )
    assert json.loads(reprise.output("inspect", program, "--json"))["program"]["kv"] == "k8v4"
    lines = [{"prompt": [1, 2, 3], "max_tokens": 2}]
    stored = reprise.answers(lines, program)
    assert stored == reprise.answers(lines, *SMALL_HYBRID, "--kv", "k8v4")
    assert stored != reprise.answers(lines, *SMALL_HYBRID)
    assert "compiled for k8v4" in reprise.refusal("run", program, "--kv", "int8")


def test_a_dumped_plan_names_the_format(reprise, build, tmp_path):
    lines = [{"prompt": [1] * 70, "max_tokens": 1}] * 2
    reprise.answers(lines, *SMALL_HYBRID, "--kv", "int8", "--dump-plans", tmp_path)
    plan = tmp_path / "request000002.mlir"
    assert subprocess.check_output([build / "bin/reprise-opt", plan]).count(b'kv = "int8"') == 2


def test_refusals(reprise):
    line = reprise.refusal("run", *SMALL_HYBRID, "--kv", "fp8", status=2)
    assert all(name in line for name in ["fp8", "bf16", *FORMATS])
    assert "is for a GPU" in reprise.refusal("run", *SMALL_HYBRID, "--kv-resident", 1024)


def test_the_trained_model_finds_its_needles_in_every_format(anywhere):
    found = rows(anywhere, "kv", TRAINED, "--tokens", 500, "--repeats", 1)
    quality = {row["kv"]: row for row in found if "mean_kl" in row}
    assert list(quality) == ["bf16", *FORMATS]
    assert all(row["needles_found"] == [1] * 5 for row in quality.values())
    assert quality["bf16"]["mean_kl"] == 0 < quality["int8"]["mean_kl"] < quality["q4_0"]["mean_kl"]


@pytest.mark.parametrize("kv", ["bf16", "k8v4"])
def test_streamed_kv_has_the_bits_of_resident(anywhere, kv):
    if not anywhere.uses_gpu:
        pytest.skip("the CPU refuses --kv-resident; executor_test covers its books")
    model = (*SMALL_HYBRID, "--kv", kv, "--kv-resident", 200)
    assert "checks passed" in anywhere.output("verify", *model)
    assert rows(anywhere, "kv", *model, "--tokens", 3000)[-1]["resident"] == 200
