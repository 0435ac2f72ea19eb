"""Runs the reprise command."""

import json
import subprocess
from pathlib import Path

ROOT = Path(__file__).parents[2]
SMALL_HYBRID = (ROOT / "examples/shapes/small-hybrid", "--random-weights")


class Reprise:
    def __init__(self, binary: Path, *options: str) -> None:
        self.binary = binary
        self.options = options

    @property
    def uses_gpu(self) -> bool:
        return "cuda" in self.options

    def call(self, *arguments, stdin: str | bytes = b"") -> subprocess.CompletedProcess:
        done = subprocess.run(
            [self.binary, *map(str, arguments), *self.options],
            input=stdin.encode() if isinstance(stdin, str) else stdin,
            capture_output=True,
            timeout=900,
        )
        done.stdout = done.stdout.decode()
        done.stderr = done.stderr.decode(errors="replace")
        return done

    def output(self, *arguments, stdin: str | bytes = b"") -> str:
        done = self.call(*arguments, stdin=stdin)
        assert done.returncode == 0, done.stdout + done.stderr
        return done.stdout

    def answers(self, requests: list[dict], *arguments, command: str = "run") -> list[dict]:
        """Without their timings, so that they can be compared."""
        lines = "".join(json.dumps(request) + "\n" for request in requests)
        answers = parse_answers(self.output(command, *arguments, "--requests", "-", stdin=lines))
        assert len(answers) == len(requests)
        return answers

    def scores(self, requests: list[dict], *arguments) -> list[dict]:
        return self.answers(requests, *arguments, command="score")

    def refusal(self, *arguments, stdin: str | bytes = b"", status: int = 1) -> str:
        """The one line that a failure prints."""
        done = self.call(*arguments, stdin=stdin)
        assert done.returncode == status, done.stdout + done.stderr
        (line,) = done.stderr.splitlines()
        assert line.startswith("reprise: error: ")
        return line


def parse_answers(output: str) -> list[dict]:
    answers = [json.loads(line) for line in output.split("\n") if line]
    for answer in answers:
        answer.pop("timings", None)
    return answers


def results(answers: list[dict]) -> list[str]:
    return [without_usage(answer) for answer in answers]


def without_usage(answer: dict) -> str:
    """As text, so that equal means equal bits: 0.0 is not -0.0."""
    return json.dumps(
        {name: value for name, value in answer.items() if name not in ("usage", "cache")}
    )
