"""No answer rests on the host's maths library."""

import subprocess

from tests.support.command import SMALL_HYBRID, results
from tests.support.pictures import png, question

SAMPLED = {"max_tokens": 200, "ignore_eos": True, "seed": 1, "top_p": 0.9, "min_p": 0.5}
SAMPLED |= {"temperature": 1, "logprobs": 2}


def test_another_one_changes_nothing(reprise, build, seeing, monkeypatch):
    def outcomes() -> list:
        chat = {"messages": [question(png(0, 96, 64))]} | SAMPLED
        (scored,) = reprise.scores([{"prompt": [1, 2], "candidates": [[3], [4, 5]]}], *SMALL_HYBRID)
        return [results(reprise.answers([chat], seeing)), scored["candidates"]]

    wanted = outcomes()
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests/bin/libother_libm.so"))
    assert subprocess.check_output(["awk", "BEGIN { print (exp(1) > 2.8) }"]) == b"1\n"
    assert outcomes() == wanted
