"""Requests under way, alone and in batches."""

import ctypes as c
import json
import os
import weakref
from collections import deque
from collections.abc import Callable, Generator, Iterator, Sequence
from itertools import islice
from typing import Any, Literal, TypeVar

from reprise.answers import Answer, Delta
from reprise.bodies import Body, encoded
from reprise.errors import Error
from reprise.library import RawDelta, call
from reprise.session import Session, release

# Python hears Ctrl-C only between calls.
SLICE_MS = c.c_int64(50)
KINDS: tuple[Literal["reasoning", "text", "call", "arguments"], ...]
KINDS = ("reasoning", "text", "call", "arguments")

Started = TypeVar("Started", bound="Request")


class Request:
    """Its work stops when it is closed or dropped."""

    def __init__(self, session: Session, kind: str, body: Body) -> None:
        self._handle = c.c_void_p()
        self._fields: dict[str, Any] | None = None
        self._free = weakref.finalize(
            self, release, "reprise_request_free", self._handle, os.getpid()
        )
        try:
            session.call(kind, encoded(body), c.byref(self._handle))
        except BaseException:
            # Ctrl-C is heard just after the call, when the request is under way.
            self.close()
            raise

    def close(self) -> None:
        self._free()

    def _wait(self, name: str, result: Any) -> None:
        if not self._free.alive:
            raise Error("the request is closed")
        try:
            while not call(name, self._handle, SLICE_MS, c.byref(result)):
                pass
        except BaseException:
            # A traceback may keep the request alive for long, as a notebook's does.
            self.close()
            raise

    def fields(self) -> dict[str, Any]:
        """Waits for the end."""
        if self._fields is None:
            text = c.c_char_p()
            self._wait("request_answer", text)
            self._fields = json.loads(text.value or b"")
        return self._fields


class Stream(Request):
    """Iterating over it gives an answer's pieces as they are written."""

    def __iter__(self) -> Iterator[Delta]:
        return self

    def __next__(self) -> Delta:
        raw = c.POINTER(RawDelta)()
        self._wait("request_next", raw)
        if not raw:
            raise StopIteration
        return Delta(
            KINDS[raw[0].kind], c.string_at(raw[0].text, raw[0].size).decode(errors="replace")
        )

    def __enter__(self) -> "Stream":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @property
    def answer(self) -> Answer:
        """Waits for the whole of it."""
        return Answer(self.fields())


def in_turn(
    start: Callable[[Body], Started], bodies: Sequence[Body], ahead: int
) -> Generator[Started | Error, None, None]:
    """Each request, or its refusal, in order. So many are kept under way ahead of the reader."""
    waiting = iter(bodies)
    started: deque[Started | Error] = deque()
    try:
        while True:
            for body in islice(waiting, ahead - len(started)):
                try:
                    started.append(start(body))
                except Error as error:
                    started.append(error)
            if not started:
                return
            yield started.popleft()
    finally:
        for request in started:
            if isinstance(request, Request):
                request.close()
