"""reprise verify passes, and can fail."""

import json

import pytest

from tests.support.command import ROOT, SMALL_HYBRID, Reprise


def test_a_hybrid_keeps_the_promise(anywhere):
    report = anywhere.output("verify", *SMALL_HYBRID, "--step-rows", 33)
    assert "checks passed" in report
    assert "--step-rows 33" in report
    assert "ok    past 4,096 tokens" in report
    assert ("thread counts" in report) != anywhere.uses_gpu


def test_a_stored_checkpoint_keeps_the_promise(anywhere, hybrid):
    assert "checks passed" in anywhere.output("verify", hybrid)


@pytest.mark.parametrize("kernels", ["portable", "avx2"])
def test_other_instruction_sets_keep_the_promise(reprise, kernels):
    done = reprise.call("verify", *SMALL_HYBRID, "--kernels", kernels)
    if "this CPU has" in done.stderr:
        pytest.skip(done.stderr)
    assert done.returncode == 0, done.stdout + done.stderr
    assert f"({kernels} kernels)" in done.stdout


@pytest.mark.parametrize("interval", [1, 99], ids=["attention alone", "recurrence alone"])
def test_one_kind_of_layer_keeps_the_promise(anywhere, tmp_path, interval):
    config = json.loads((SMALL_HYBRID[0] / "config.json").read_text())
    config |= {"num_hidden_layers": 2, "full_attention_interval": interval}
    (tmp_path / "config.json").write_text(json.dumps(config))
    assert "checks passed" in anywhere.output("verify", tmp_path, "--random-weights")


@pytest.mark.parametrize("part", ["state", "chunk", "conv", "kv"])
def test_a_broken_handoff_fails(anywhere, part):
    done = anywhere.call("verify", *SMALL_HYBRID, "--break-handoff", part)
    assert done.returncode == 1
    (failure,) = [line for line in done.stdout.splitlines() if line.startswith("FAIL")]
    assert "prefixes x continuations" in failure
    assert "reuse changed the logits" in done.stderr


def test_only_what_exists_can_be_broken(reprise: Reprise):
    llama = ROOT / "examples/shapes/small-llama"
    line = reprise.refusal("verify", llama, "--random-weights", "--break-handoff", "state")
    assert "no such part" in line
