"""Opens and closes a session of the library."""

import ctypes as c
import os
import threading
import weakref
from collections.abc import Iterator, Mapping
from concurrent.futures import Future
from typing import Any

from reprise.errors import Error
from reprise.library import c_string, call, library


def spellings(value: Any) -> Iterator[str]:
    """An option is set once for each of these."""
    if isinstance(value, bool):
        yield "true" if value else "false"
    elif isinstance(value, Mapping):
        yield from (f"{name}={path}" for name, path in value.items())
    elif isinstance(value, list | tuple):
        yield from map(str, value)
    elif value is not None:
        yield str(value)


def release(function: str, handle: c.c_void_p, owner: int) -> None:
    # A child of fork has none of the threads that this would wait for.
    if os.getpid() == owner:
        getattr(library(), function)(handle)


class Session:
    """It is closed with its last reference, so no thread can close it under another's call."""

    def __init__(self, model: str, options: Mapping[str, Any]) -> None:
        self._handle = c.c_void_p()
        self._owner = os.getpid()
        chosen = c.c_void_p()
        call("options_create", c.byref(chosen))
        try:
            for name, value in options.items():
                for spelling in spellings(value):
                    call("options_set", chosen, c_string(name), c_string(spelling))
            call("session_open", c_string(model), chosen, c.byref(self._handle))
        finally:
            library().reprise_options_free(chosen)
        weakref.finalize(self, release, "reprise_session_close", self._handle, self._owner)

    def call(self, name: str, *arguments: Any) -> None:
        if os.getpid() != self._owner:
            raise Error("a child of fork cannot use its parent's model; start it with spawn")
        call(name, self._handle, *arguments)


def open_session(model: str, options: Mapping[str, Any]) -> Session:
    """Loading may take minutes, so it runs on a thread, and this one stays open to Ctrl-C."""
    result: Future[Session] = Future()

    def load() -> None:
        try:
            result.set_result(Session(model, options))
        except Exception as error:
            result.set_exception(error)

    loader = threading.Thread(target=load, daemon=True)
    loader.start()
    loader.join()
    return result.result()
