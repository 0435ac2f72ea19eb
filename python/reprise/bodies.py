"""Turns arguments into the JSON bodies that the library reads."""

import base64
import io
import json
import os
from collections.abc import Iterable, Mapping
from numbers import Integral
from pathlib import Path
from typing import Any

from reprise.errors import InvalidRequest

Body = dict[str, Any]


def listed(given: Any) -> Any:
    """Arrays and iterators become lists."""
    if hasattr(given, "tolist"):
        return given.tolist()
    is_many = isinstance(given, Iterable) and not isinstance(given, str | bytes | Mapping)
    return list(given) if is_many else given


def is_one_prompt(given: Any) -> bool:
    return not isinstance(given, list) or (bool(given) and isinstance(given[0], Integral))


def is_one_chat(given: Any) -> bool:
    return not isinstance(given, list) or (
        bool(given) and isinstance(given[0], Mapping) and "role" in given[0]
    )


def prompt_body(given: Any) -> Body:
    return dict(given) if isinstance(given, Mapping) else {"prompt": given}


def chat_body(given: Any) -> Body:
    if isinstance(given, str):
        return {"messages": [{"role": "user", "content": given}]}
    return dict(given) if isinstance(given, Mapping) else {"messages": given}


def image_part(image: Any) -> Body:
    """Of a path, a file's bytes, or an image of Pillow's."""
    if isinstance(image, str | os.PathLike):
        image = Path(image).read_bytes()
    elif not isinstance(image, bytes):
        file = io.BytesIO()
        # As transformers does it.
        from PIL.ImageOps import exif_transpose

        exif_transpose(image).convert("RGB").save(file, "PNG", compress_level=1)
        image = file.getvalue()
    return {"type": "image", "data": base64.b64encode(image).decode()}


def with_images(messages: Any, images: Iterable[Any]) -> list[Any]:
    """They go before the text of the last message."""
    if not messages:
        raise InvalidRequest("images need messages")
    *earlier, last = messages
    content = last.get("content") or []
    parts = [{"type": "text", "text": content}] if isinstance(content, str) else content
    return [*earlier, {**last, "content": [*map(image_part, images), *parts]}]


def encoded(fields: Body) -> bytes:
    """`schema`, `images` and `adapter` become the fields that stand for them."""
    body = dict(fields)
    if (schema := body.pop("schema", None)) is not None:
        schema = schema.model_json_schema() if hasattr(schema, "model_json_schema") else schema
        body["response_format"] = {
            "type": "json_schema",
            "json_schema": {"name": "answer", "schema": schema},
        }
    if images := body.pop("images", None):
        images = images if isinstance(images, list | tuple) else [images]
        body["messages"] = with_images(body.get("messages"), images)
    if (adapter := body.pop("adapter", None)) is not None:
        body["model"] = adapter
    try:
        return json.dumps(body, default=plain, allow_nan=False).encode()
    except ValueError as error:
        raise InvalidRequest(str(error)) from None


def plain(value: Any) -> Any:
    """NumPy's arrays and numbers, and the parts of an earlier answer."""
    for method in ("tolist", "to_dict"):
        if hasattr(value, method):
            return getattr(value, method)()
    raise InvalidRequest(f"a request cannot hold a {type(value).__name__}")
