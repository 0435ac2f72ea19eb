"""Exact inference for hybrid language models. docs/python.md is the manual."""

from reprise.answers import Answer, Delta, Scores
from reprise.errors import ContextExceeded, DeviceFailed, Error, InvalidRequest, OutOfMemory
from reprise.model import Model
from reprise.requests import Stream

__all__ = [
    "Answer",
    "ContextExceeded",
    "Delta",
    "DeviceFailed",
    "Error",
    "InvalidRequest",
    "Model",
    "OutOfMemory",
    "Scores",
    "Stream",
]
