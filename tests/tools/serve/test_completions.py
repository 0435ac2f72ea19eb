"""/v1/completions and /v1/candidates, and lm_eval as their client."""

import json

import openai
import pytest
from openai.types import Completion

from tests.support.server import TRAINED, cached, essence

PATH = "/v1/completions"
DOCUMENT = " ".join(f"The code of box {i} is {i * 7919}." for i in range(20))


@pytest.mark.filterwarnings("ignore::DeprecationWarning")
def test_text_and_ids_give_one_answer(server):
    client = openai.OpenAI(base_url=server.url + "/v1", api_key="any")
    prompt = "<|im_start|>user\nRepeat: one two<|im_end|>\n<|im_start|>assistant\n<think>\n"
    ids = server.answer("/tokenize", {"prompt": prompt})["tokens"]
    expected = "I will repeat the text.\n</think>\n\none two"
    for each in (prompt, ids):
        answer = client.completions.create(model="any", prompt=each, max_tokens=99)
        assert answer.choices[0].text == expected
        chunks = client.completions.create(model="any", prompt=each, max_tokens=99, stream=True)
        assert "".join(chunk.choices[0].text for chunk in chunks) == expected
    default = Completion.model_validate(server.answer(PATH, {"prompt": ids, "ignore_eos": True}))
    assert default.usage.completion_tokens == 16


@pytest.mark.parametrize("max_tokens", [0, 3])
def test_echo_scores_the_prompt_also_in_a_stream(server, max_tokens):
    body = {"prompt": "café 🙂 now", "echo": True, "logprobs": 2, "max_tokens": max_tokens}
    (choice,) = server.answer(PATH, body | {"ignore_eos": True})["choices"]
    scores = choice["logprobs"]
    assert choice["text"].startswith("café 🙂 now")
    count = server.answer("/tokenize", body)["count"] + max_tokens
    assert {len(values) for values in scores.values()} == {count}
    assert (scores["token_logprobs"][0], scores["top_logprobs"][0]) == (None, None)
    for i in range(1, count):
        assert scores["top_logprobs"][i][scores["tokens"][i]] == scores["token_logprobs"][i]
        if not scores["tokens"][i].startswith("bytes:"):
            assert choice["text"][scores["text_offset"][i] :].startswith(scores["tokens"][i])
    chunks = [each["choices"][0] for each in server.events(PATH, body | {"ignore_eos": True})]
    assert "".join(chunk["text"] for chunk in chunks) == choice["text"]
    for name, values in scores.items():
        assert [value for chunk in chunks for value in chunk["logprobs"][name]] == values


def scores_of(server, body: dict) -> tuple[str, dict]:
    """The text and its `logprobs`, which a stream must repeat."""
    (choice,) = server.answer(PATH, body)["choices"]
    chunks = [each["choices"][0]["logprobs"] for each in server.events(PATH, body)]
    offsets = [offset for chunk in chunks for offset in chunk["text_offset"]]
    assert offsets == choice["logprobs"]["text_offset"]
    return choice["text"], choice["logprobs"]


@pytest.mark.parametrize(
    "prompt",
    ["re\u0301sume\u0301 the A\u030a\u212b<|im_end|> and", "\u0958 the \u1112\u1161\u11ab and"],
)
def test_offsets_count_the_prompt_as_it_was_written(server, prompt):
    body = {"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 1}
    text, scores = scores_of(server, body)
    offsets = scores["text_offset"]
    assert text.startswith(prompt)
    assert (offsets, offsets[-1]) == (sorted(offsets), len(prompt))
    words = [(t, at) for t, at in zip(scores["tokens"], offsets, strict=True) if t.isascii()]
    words = [(token, at) for token, at in words if not token.startswith("bytes:")]
    assert len(words) >= 3
    assert all(text.startswith(token, at) for token, at in words)


def test_offsets_count_bytes_that_form_no_character(server):
    emoji = server.answer("/tokenize", {"prompt": "\U0001f9ed"})["tokens"]
    word = server.answer("/tokenize", {"prompt": " the"})["tokens"]
    prompt = emoji[1:] + word + emoji + emoji[:1] + word + emoji[:2]
    body = {"prompt": prompt, "echo": True, "logprobs": 0, "max_tokens": 80, "ignore_eos": True}
    text, scores = scores_of(server, body | {"temperature": 1000, "seed": 1})
    assert "\ufffd" in text[scores["text_offset"][len(prompt)] :]
    for token, at in zip(scores["tokens"], scores["text_offset"], strict=True):
        assert token.startswith("bytes:") or text.startswith(token, at)
    start = len(emoji[1:] + word)
    assert {text[at] for at in scores["text_offset"][start : start + len(emoji)]} == {"\U0001f9ed"}


@pytest.mark.parametrize("scores", [{}, {"echo": True, "logprobs": 1}])
def test_a_list_is_read_as_one_tree(server, cold, salt, scores):
    # More than run at once, and not in the order of the tree.
    prompts = [
        [5] * 150 + [10 + group] * 70 + [20 + leaf] * 5 for leaf in range(4) for group in range(3)
    ]
    body = salt | scores | {"prompt": prompts, "max_tokens": 2}
    answer = server.answer(PATH, body)
    assert essence(answer) == essence(cold.answer(PATH, body))
    # A scored branch needs the row before it.
    assert answer["usage"]["prompt_tokens"] - cached(answer) == 150 + 3 * 70 + 12 * 5 + (
        11 if scores else 0
    )
    alone = cold.answer(PATH, body | {"prompt": prompts[7]})
    assert answer["choices"][7]["logits_hash"] == alone["choices"][0]["logits_hash"]


@pytest.mark.parametrize(
    ("body", "cause"),
    [
        ({}, "prompt is missing"),
        ({"prompt": ""}, "the prompt is empty"),
        ({"prompt": [[1], [99999]]}, "token id 99999"),
        ({"prompt": ["a", 1]}, "prompt[1] is 1"),
        ({"prompt": ["a"] * 17, "n": 128}, "2,176 answers"),
        ({"prompt": [1] * 1000, "n": 128, "echo": True, "logprobs": 20}, "2,688,000 log"),
        ({"prompt": "a", "suffix": "b"}, "suffix"),
        ({"prompt": "a", "logprobs": 21}, "logprobs is 21"),
    ],
)
def test_refusals(server, body, cause):
    assert cause in server.refusal(PATH, body)


def test_candidates_are_those_of_score(server, reprise, salt):
    body = salt | {"prompt": DOCUMENT, "candidates": [" yes", " no way"]}
    (expected,) = reprise.scores([body], TRAINED)
    first, second = (server.answer("/v1/candidates", body) for _ in range(2))
    assert first["candidates"] == second["candidates"] == expected["candidates"]
    assert first["usage"] == expected["usage"]
    assert second["usage"]["cached_tokens"] > 200
    assert "candidates is missing" in server.refusal("/v1/candidates", {"prompt": "a"})
    assert "too long" in server.refusal("/v1/candidates", body | {"prompt": [1] * 5000})


def test_lm_eval_gives_the_likelihoods_of_score(server, reprise, monkeypatch):
    from tests.support.tasks import multiple_choice

    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    rows = [
        {"question": f"{DOCUMENT} The code of box {i} is", "choices": [f"{i * 7919}.", "unknown."]}
        for i in range(4)
    ]
    before = server.metric("cached_tokens_total")
    arguments = {"base_url": server.url + PATH, "model": "any", "batch_size": 3}
    samples = multiple_choice(rows, "local-completions", arguments)
    requests = [
        {"prompt": row["question"], "candidates": [" " + choice for choice in row["choices"]]}
        for row in rows
    ]
    scores = reprise.scores(requests, TRAINED)
    for sample, score in zip(samples, scores, strict=True):
        theirs = [logprob for logprob, _ in sample]
        ours = [sum(candidate["token_logprobs"]) for candidate in score["candidates"]]
        assert json.dumps(theirs) == json.dumps(ours)
    shared = server.answer("/tokenize", {"prompt": DOCUMENT})["count"]
    assert server.metric("cached_tokens_total") - before >= 7 * shared
