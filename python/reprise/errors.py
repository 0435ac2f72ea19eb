"""What a call can raise."""


class Error(Exception):
    """Any failure of Reprise. `option` is the first engine option that its message names."""

    def __init__(self, message: str, option: str | None = None) -> None:
        super().__init__(message)
        self.option = option
        # The request's place, if it was one of many.
        self.index: int | None = None

    def __str__(self) -> str:
        place = "" if self.index is None else f"request {self.index}: "
        return place + super().__str__()


class InvalidRequest(Error, ValueError):
    """An argument, an option, a file or a request is wrong."""


class ContextExceeded(InvalidRequest):
    """A sequence is longer than the context."""


class OutOfMemory(Error, MemoryError):
    """The device or the host has too little."""


class DeviceFailed(Error):
    """The device has failed, or has given results that are not finite."""
