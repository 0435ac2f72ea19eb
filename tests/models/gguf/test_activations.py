"""--activations, on files and checkpoints as users load them."""

import numpy as np
import pytest

from tests.support.command import results

TOKENS = np.random.default_rng(5).integers(0, 256, 200).tolist()
REQUESTS = [
    {"prompt": TOKENS[:length], "max_tokens": 4, "ignore_eos": True, "temperature": 0}
    for length in (3, 150, 200)
]
INT8 = "--activations", "int8"


def logprobs(reprise, *model) -> np.ndarray:
    (answer,) = reprise.scores([{"prompt": TOKENS[:1], "candidates": [TOKENS[1:]]}], *model)
    return np.array(answer["candidates"][0]["token_logprobs"])


@pytest.fixture(params=["int8", "fp8"])
def narrow(request, anywhere, wide, mixed) -> tuple:
    """A model and the options that give it 8-bit activations."""
    if request.param == "int8":
        return mixed, *INT8
    options = wide, "--weights", "fp8", "--activations", "fp8"
    if "needs a Hopper GPU" in anywhere.call("run", *options).stderr:
        pytest.skip("fp8 activations need Hopper's kernels")
    return options


def test_verify_passes(anywhere, narrow):
    report = anywhere.output("verify", *narrow)
    assert f"activations in {narrow[-1]} for" in report and "checks passed" in report


def test_reuse_gives_the_bits_of_a_cold_run(anywhere, narrow):
    warm = anywhere.answers(REQUESTS, *narrow)
    assert warm[2]["usage"]["cached_tokens"] >= 128
    assert results(warm) == results(anywhere.answers(REQUESTS, *narrow, "--no-cache"))


def test_stays_near_bf16_activations(anywhere, narrow):
    distance = np.abs(logprobs(anywhere, *narrow) - logprobs(anywhere, *narrow[:-2])).mean()
    assert 0 < distance < {"int8": 0.1, "fp8": 0.3}[narrow[-1]]


def test_bf16_is_the_default_and_nothing_else_changes_plain_weights(reprise, wide, mixed):
    default = reprise.answers(REQUESTS, mixed)
    assert reprise.answers(REQUESTS, mixed, "--activations", "bf16") == default
    assert reprise.answers(REQUESTS, wide, *INT8) == reprise.answers(REQUESTS, wide)


def test_a_cache_folder_keeps_arithmetics_apart(reprise, wide, mixed, tmp_path):
    def answer(*model) -> dict:
        folder = "--cache-dir", tmp_path, "--cache-restore", "always"
        return reprise.answers(REQUESTS[2:], *model, *folder)[0]

    cold = [answer(mixed), answer(mixed, *INT8), answer(wide)]
    assert [each["usage"]["cached_tokens"] for each in cold] == [0, 0, 0]
    # An option that serves no matrix changes no bit, so it shares the entries.
    warm = [answer(mixed), answer(mixed, *INT8), answer(wide, *INT8)]
    assert all(each["usage"]["cached_tokens"] >= 128 for each in warm)
    assert results(warm) == results(cold)
    assert results(cold)[0] != results(cold)[1]


def test_says_where_another_choice_would_help(reprise, wide, mixed):
    def lines(*model) -> list[str]:
        log = reprise.call("run", *model).stderr.splitlines()
        return [line for line in log if "--activations" in line]

    if "portable kernels" in reprise.output("bench", "decode", wide, "--tokens", 1):
        pytest.skip("auto keeps bf16 on this processor")
    (advice,) = lines(mixed)
    assert "faster with --activations auto" in advice
    assert lines(wide) == lines(mixed, "--kernels", "portable") == []
    assert lines(mixed, "--activations", "bf16") == lines(mixed, "--activations", "auto") == []
    (warning,) = lines(wide, *INT8)
    assert warning.endswith("--activations is int8, which serves none of these matrices (bf16)")


def test_refuses_fp8_on_a_cpu(reprise, wide):
    line = reprise.refusal("run", wide, "--weights", "fp8", "--activations", "fp8")
    assert "--activations is fp8, which needs a Hopper GPU" in line
