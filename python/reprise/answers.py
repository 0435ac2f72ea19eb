"""Answers, with the fields of `reprise run` and `reprise score` as attributes."""

import json
from collections.abc import Iterator, KeysView
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

Vector = NDArray[np.float32]
VECTORS = ("hidden", "head", "values")


class Record:
    """A JSON object. A field can also be read as `record["name"]`."""

    def __init__(self, fields: dict[str, Any]) -> None:
        self._fields = fields
        for name, value in fields.items():
            is_vector = name in VECTORS and isinstance(value, list)
            vars(self)[name] = np.array(value, np.float32) if is_vector else wrapped(value)

    def to_dict(self) -> dict[str, Any]:
        """As the command prints it."""
        return self._fields

    def keys(self) -> KeysView[str]:
        return self._fields.keys()

    def __iter__(self) -> Iterator[str]:
        return iter(self._fields)

    def __getitem__(self, name: str) -> Any:
        return vars(self)[name]

    def __getattr__(self, name: str) -> Any:
        raise AttributeError(f"this answer has no {name}")

    def __eq__(self, other: object) -> bool:
        return self._fields == (other._fields if isinstance(other, Record) else other)

    def __repr__(self) -> str:
        fields = ", ".join(f"{name}={self[name]!r}" for name in self._fields)
        return f"{type(self).__name__}({fields})"


def wrapped(value: Any) -> Any:
    if isinstance(value, dict):
        return Record(value)
    return [wrapped(item) for item in value] if isinstance(value, list) else value


class Answer(Record):
    # All that the model wrote, and that without its reasoning and calls.
    text: str
    content: str
    reasoning_content: str | None = None
    tool_calls: list[Record] | None = None
    tokens: list[int]
    token_logprobs: list[float]
    finish_reason: Literal["stop", "length"]
    logits_hash: str
    usage: Record
    cache: Record
    timings: Record

    def __init__(self, fields: dict[str, Any]) -> None:
        super().__init__(fields)
        self.content = fields.get("content", self.text) or ""

    def json(self) -> Any:
        """The content, parsed. It is for an answer under a schema."""
        return json.loads(self.content)


class Scores(Record):
    """It has the fields that its request asked for."""

    candidates: list[Record]
    labels: list[Record]
    questions: list[Record]
    hidden: Vector
    head: Vector
    usage: Record
    timings: Record


@dataclass(frozen=True)
class Delta:
    """The next piece of an answer. That of a call has the tool's name, and its arguments follow."""

    kind: Literal["reasoning", "text", "call", "arguments"]
    text: str
