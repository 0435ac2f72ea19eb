"""The C interface, through ctypes, which frees the interpreter's lock during each call."""

import ctypes as c
import functools
import os
from pathlib import Path
from typing import Any

from reprise import errors

TIMED_OUT = 6
ERRORS = {
    1: errors.InvalidRequest,
    2: errors.OutOfMemory,
    3: errors.ContextExceeded,
    5: errors.DeviceFailed,
}


class RawDelta(c.Structure):
    _fields_ = (("kind", c.c_int), ("text", c.c_void_p), ("size", c.c_size_t))


@functools.cache
def library() -> c.CDLL:
    """REPRISE_LIBRARY names another than the package's own, such as a checkout's."""
    own = Path(__file__).parent / "native/lib/libreprise.so.0"
    loaded = c.CDLL(os.environ.get("REPRISE_LIBRARY") or str(own))
    loaded.reprise_error_message.restype = loaded.reprise_error_option.restype = c.c_char_p
    return loaded


def call(name: str, *arguments: Any) -> bool:
    """Returns False if a wait has run out. Pointers and sizes must have their ctypes types."""
    status = getattr(library(), f"reprise_{name}")(*arguments)
    if status in (0, TIMED_OUT):
        return bool(status == 0)
    message = library().reprise_error_message().decode(errors="replace")
    option = library().reprise_error_option()
    raise ERRORS.get(status, errors.Error)(message, option and option.decode())


def take_text(memory: c.c_void_p, size: int = -1) -> str:
    """Of text that the caller owns."""
    try:
        return c.string_at(memory, size).decode(errors="replace")
    finally:
        library().reprise_free(memory)


def c_string(value: str) -> bytes:
    if "\0" in value:
        raise errors.InvalidRequest(f"{value!r} has a zero byte")
    return os.fsencode(value)
