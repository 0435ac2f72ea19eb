"""Images in the three APIs and in tool results."""

import base64
from collections.abc import Iterator

import pytest

from tests.support.pictures import data_url, image_part, png, question, raw_png
from tests.support.server import CHAT, Server, cached, essence, user

FILE = png(0, 480, 320)
BLOCK = {
    "type": "image",
    "source": {
        "type": "base64",
        "media_type": "image/png",
        "data": base64.b64encode(FILE).decode(),
    },
}
ITEM = {"type": "input_image", "image_url": data_url(FILE)}
GREEDY = {"max_tokens": 3, "temperature": 0}


@pytest.fixture(scope="module")
def server(reprise, seeing) -> Iterator[Server]:
    with Server(reprise, seeing, "--context", 4096, "--threads", 1) as running:
        yield running


def test_the_three_apis_read_one_prompt(server, salt):
    first = server.answer(CHAT, {"messages": [question(FILE)]} | GREEDY | salt)
    tokens = first["usage"]["prompt_tokens"]
    assert tokens > 150
    message = {"messages": [user([BLOCK])]} | GREEDY | salt
    assert server.answer("/v1/messages", message)["usage"]["cache_read_input_tokens"] >= 150
    assert server.answer("/v1/messages/count_tokens", message)["input_tokens"] == tokens
    response = server.answer(
        "/v1/responses", {"input": [user([ITEM])], "max_output_tokens": 16} | salt
    )
    assert response["usage"]["input_tokens"] == tokens
    assert response["usage"]["input_tokens_details"]["cached_tokens"] >= 150


def test_a_tool_may_return_an_image(server):
    function = {"name": "look", "arguments": "{}"}
    call = {"role": "assistant", "tool_calls": [{"id": "1", "function": function}]}
    use = {
        "role": "assistant",
        "content": [{"type": "tool_use", "id": "1", "name": "look", "input": {}}],
    }
    items = [{"type": "function_call", "call_id": "1"} | function]
    items.append({"type": "function_call_output", "call_id": "1", "output": [ITEM]})
    result = {"role": "tool", "tool_call_id": "1", "content": [image_part(FILE)]}
    block = {"type": "tool_result", "tool_use_id": "1", "content": [BLOCK]}
    bodies = {
        CHAT: {"messages": [user("Look"), call, result]} | GREEDY,
        "/v1/messages": {"messages": [user("Look"), use, user([block])]} | GREEDY,
        "/v1/responses": {"input": [user("Look"), *items], "max_output_tokens": 16},
    }
    for path, body in bodies.items():
        before = server.metric("encoded_images_total")
        server.answer(path, body | {"cache_salt": path})
        server.await_idle()
        assert server.metric("encoded_images_total") == before + 1, path


def test_a_turn_after_20_screenshots_encodes_only_the_new_one(reprise, seeing, server, salt):
    messages = []
    for turn in range(21):
        messages.append(question(png(turn, 320, 200), f"Step {turn}"))
        server.await_idle()
        before = server.metric("encoded_images_total")
        body = {"messages": list(messages)} | GREEDY | salt
        answer = server.answer(CHAT, body)
        messages.append({"role": "assistant", "content": "Done."})
    server.await_idle()
    assert server.metric("encoded_images_total") == before + 1
    assert cached(answer) > 20 * 60
    with Server(reprise, seeing, "--no-cache") as cold:
        assert essence(cold.answer(CHAT, body)) == essence(answer)


@pytest.mark.parametrize("url", ["{server}/health", "file:///a.png", "a.png"])
def test_no_url_is_fetched_and_no_path_opened(server, url):
    part = {"type": "image_url", "image_url": {"url": url.format(server=server.url)}}
    refusal = server.refusal(CHAT, {"messages": [user([part])]})
    assert "messages[0].content[0] is an image that cannot be read" in refusal
    assert "no URL is fetched and no path is opened" in refusal


def test_limits_are_checked_before_anything_is_decoded(server):
    def refusal(*files: bytes) -> str:
        return server.refusal(CHAT, {"messages": [question(*files)]})

    server.peak_resident_mib()
    before = server.resident_mib()
    assert "the limit is 67,108,864" in refusal(raw_png(50_000, 50_000, b""))
    assert "the limit is 1,073,741,824" in refusal(*[raw_png(8000, 8000, b"")] * 17)
    assert "513 images; the limit is 512" in refusal(*[png(0, 2, 2)] * 513)
    assert "damaged" in refusal(raw_png(8000, 8000, b""))
    assert "cut short" in refusal(FILE[:5000])
    assert "context" in refusal(*[FILE] * 30)
    assert server.peak_resident_mib() < before + 100


def test_a_bad_image_of_an_earlier_turn_does_not_end_a_conversation(server):
    def answer_after(first: dict) -> str:
        messages = [first, {"role": "assistant", "content": "?"}, user("Go on")]
        return essence(server.answer(CHAT, {"messages": messages} | GREEDY))

    notice = "[Left out: an image that could not be read.]"
    assert answer_after(question(FILE[:5000])) == answer_after(user(notice))
