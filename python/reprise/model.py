"""A model on a device."""

# A text is a sequence of texts too, and the first overload that fits is the one that holds.
# mypy: disable-error-code="overload-overlap"

import ctypes as c
import json
import os
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import closing
from functools import partial
from typing import Any, Literal, overload

from tqdm.auto import tqdm

from reprise import bodies
from reprise.answers import Answer, Record, Scores
from reprise.bodies import Body
from reprise.errors import Error
from reprise.keywords import check_keywords
from reprise.library import c_string, library, take_text
from reprise.requests import Request, Stream, in_turn
from reprise.session import Session, open_session

# Text, token ids, or a whole request.
Prompt = str | list[int] | Mapping[str, Any]
# One user's message, messages, or a whole request.
Chat = str | list[dict[str, Any]] | Mapping[str, Any]


class Model:
    """`name` is a folder, a GGUF file, a program or a Hugging Face name. The options are those of
    the command line, with underscores. Any number of threads may use it at once.

    Further keywords of `generate`, `chat` and `score` are fields of the request, and also `schema`,
    `images` and `adapter`. With many requests, `progress` shows or hides the bar, and
    `return_errors` puts a failure in its answer's place.
    """

    def __init__(self, name: str | os.PathLike[str], **engine_options: Any) -> None:
        options = {"parallel": 16} | engine_options
        self._session: Session | None = open_session(os.fspath(name), options)
        self._ahead: int = 4 * self.info.parallel

    def close(self) -> None:
        """Frees the device, and saves the cache, once no stream is left."""
        self._session = None

    def __enter__(self) -> "Model":
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    @overload
    def generate(
        self, prompt: Prompt, *, stream: Literal[False] = False, **fields: Any
    ) -> Answer: ...
    @overload
    def generate(self, prompt: Prompt, *, stream: Literal[True], **fields: Any) -> Stream: ...
    @overload
    def generate(
        self, prompt: Iterable[Prompt], *, stream: Literal[False] = False, **fields: Any
    ) -> list[Answer]: ...
    @overload
    def generate(
        self, prompt: Iterable[Prompt], *, stream: Literal[True], **fields: Any
    ) -> Iterator[Stream]: ...
    def generate(self, prompt: Any, *, stream: bool = False, **fields: Any) -> Any:
        """Continues a prompt as it stands, or each of many."""
        given = bodies.listed(prompt)
        is_one = bodies.is_one_prompt(given)
        return self._answer(bodies.prompt_body, given, is_one, stream, fields)

    @overload
    def chat(self, messages: Chat, *, stream: Literal[False] = False, **fields: Any) -> Answer: ...
    @overload
    def chat(self, messages: Chat, *, stream: Literal[True], **fields: Any) -> Stream: ...
    @overload
    def chat(
        self, messages: Iterable[Chat], *, stream: Literal[False] = False, **fields: Any
    ) -> list[Answer]: ...
    @overload
    def chat(
        self, messages: Iterable[Chat], *, stream: Literal[True], **fields: Any
    ) -> Iterator[Stream]: ...
    def chat(self, messages: Any, *, stream: bool = False, **fields: Any) -> Any:
        """Answers a conversation through the chat template, or each of many."""
        given = bodies.listed(messages)
        return self._answer(bodies.chat_body, given, bodies.is_one_chat(given), stream, fields)

    @overload
    def score(
        self, prompt: Prompt | None = None, candidates: Any = None, **fields: Any
    ) -> Scores: ...
    @overload
    def score(
        self, prompt: Iterable[Prompt], candidates: Any = None, **fields: Any
    ) -> list[Scores]: ...
    def score(self, prompt: Any = None, candidates: Any = None, **fields: Any) -> Any:
        """Scores candidates after a prompt, or after each of many. Shared tokens are read once."""
        given = bodies.listed({} if prompt is None else prompt)
        shared = (
            fields if candidates is None else fields | {"candidates": bodies.listed(candidates)}
        )
        return self._gather(
            "score", Scores, bodies.prompt_body, given, bodies.is_one_prompt(given), shared
        )

    @overload
    def replay(self, plan: str, holes: Mapping[str, Any], **fields: Any) -> Scores: ...
    @overload
    def replay(
        self, plan: str, holes: Iterable[Mapping[str, Any]], **fields: Any
    ) -> list[Scores]: ...
    def replay(self, plan: str, holes: Any, **fields: Any) -> Any:
        """Runs one of `plans` with text or ids in its holes, or with each of many such values."""

        def body_of(values: Any) -> Body:
            return {"plan": plan, "holes": dict(values)}

        given = bodies.listed(holes)
        return self._gather("score", Scores, body_of, given, isinstance(given, Mapping), fields)

    def tokenize(self, text: str, add_special_tokens: bool = True) -> list[int]:
        data = text.encode(errors="surrogatepass")
        ids, count = c.POINTER(c.c_int32)(), c.c_size_t()
        arguments = data, c.c_size_t(len(data)), int(add_special_tokens)
        self._open().call("tokenize", *arguments, c.byref(ids), c.byref(count))
        try:
            return list(ids[: count.value])
        finally:
            library().reprise_free(ids)

    def detokenize(self, tokens: Iterable[int]) -> str:
        # ctypes would wrap a larger number around into the vocabulary.
        ids = [max(min(token, 2**31 - 1), -1) for token in tokens]
        return self._text_of("detokenize", (c.c_int32 * len(ids))(*ids), c.c_size_t(len(ids)))

    def render(self, messages: Chat, **fields: Any) -> str:
        """The prompt that `chat` would use."""
        return self._text_of("render_chat", bodies.encoded(fields | bodies.chat_body(messages)))

    @property
    def info(self) -> Record:
        """The `device`, the `context`, the `special_tokens` and more, with `statistics` so far."""
        text = c.c_void_p()
        self._open().call("session_info", c.byref(text))
        return Record(json.loads(take_text(text)))

    @property
    def plans(self) -> dict[str, list[str]]:
        """The holes of each plan, from the option `plan` or from the program."""
        return {
            plan: self._names("session_holes", c_string(plan))
            for plan in self._names("session_plans")
        }

    def _open(self) -> Session:
        if (session := self._session) is None:
            raise Error("the model is closed")
        return session

    def _text_of(self, function: str, *arguments: Any) -> str:
        text, size = c.c_void_p(), c.c_size_t()
        self._open().call(function, *arguments, c.byref(text), c.byref(size))
        return take_text(text, size.value)

    def _names(self, function: str, *arguments: Any) -> list[str]:
        session = self._open()
        names, count = c.POINTER(c.c_char_p)(), c.c_size_t()
        session.call(function, *arguments, c.byref(names), c.byref(count))
        return [name.decode() for name in names[: count.value]]

    def _answer(
        self, body_of: Callable[[Any], Body], given: Any, is_one: bool, streams: bool, fields: Body
    ) -> Any:
        if not streams:
            return self._gather("generate", Answer, body_of, given, is_one, fields)
        check_keywords(fields)
        start = partial(Stream, self._open(), "generate")
        if is_one:
            return start(fields | body_of(given))
        return self._streams(
            in_turn(start, [fields | body_of(each) for each in given], self._ahead)
        )

    @staticmethod
    def _streams(started: Iterator[Stream | Error]) -> Iterator[Stream]:
        for index, stream in enumerate(started):
            if isinstance(stream, Error):
                stream.index = index
                raise stream
            yield stream

    def _gather(
        self,
        kind: str,
        result: type[Record],
        body_of: Callable[[Any], Body],
        given: Any,
        is_one: bool,
        fields: Body,
    ) -> Any:
        check_keywords(fields)
        start = partial(Request, self._open(), kind)
        progress, returns_errors = fields.pop("progress", None), fields.pop("return_errors", False)
        if is_one:
            return result(start(fields | body_of(given)).fields())
        answers: list[Record | Error] = []
        # By default the bar waits for a batch that proves long, and for a terminal or a notebook.
        showing: dict[str, Any] = (
            {"delay": 2, "disable": None} if progress is None else {"disable": not progress}
        )
        with (
            closing(
                in_turn(start, [fields | body_of(each) for each in given], self._ahead)
            ) as requests,
            tqdm(total=len(given), unit="request", **showing) as bar,
        ):
            for request in requests:
                try:
                    if isinstance(request, Error):
                        raise request
                    answers.append(result(request.fields()))
                except Error as error:
                    error.index = len(answers)
                    if not returns_errors:
                        raise
                    answers.append(error)
                bar.update()
        return answers
