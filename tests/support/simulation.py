"""Runs `reprise simulate`."""

import json

from tests.support.command import ROOT, Reprise

SHAPES = ROOT / "examples/shapes"


def as_lines(requests: list[dict]) -> str:
    return "".join(json.dumps(request) + "\n" for request in requests)


def hits_in(report: dict, policy: str = "reprise") -> list[int]:
    return report["policies"][policy]["cached_tokens"]


class Simulator:
    """It makes no sweep unless it is asked for one."""

    def __init__(self, reprise: Reprise) -> None:
        self.reprise = reprise

    def report(self, shape, requests: list[dict] | str, *options) -> dict:
        lines = requests if isinstance(requests, str) else as_lines(requests)
        if not any(str(option).startswith("--sweep") for option in options):
            options = (*options, "--sweep-requests", 0)
        command = ("simulate", SHAPES / shape, "--requests", "-", "--json", *options)
        return json.loads(self.reprise.output(*command, stdin=lines))

    def hits(self, policy: str, shape, requests: list[dict] | str, *options) -> list[int]:
        return hits_in(self.report(shape, requests, "--policies", policy, *options), policy)


def blocks(length: int, ids: list, output: int = 1, **more) -> dict:
    """A line in Mooncake's form."""
    return {"input_length": length, "output_length": output, "hash_ids": ids} | more
