"""reprise score: sharing changes no bit, and reads no token twice."""

import json
import math
import random

import pytest
import torch
from safetensors.torch import save_file
from tokenizers import Tokenizer
from transformers import AutoModelForCausalLM

from tests.support.command import SMALL_HYBRID, parse_answers, results, without_usage


def random_tree(draw: random.Random, depth: int, stock: list[int]) -> dict:
    """Pieces are cut from one stock, so that they start alike, repeat and contain one another."""

    def piece() -> list[int]:
        length = draw.choice([0, 1, 2, 3, draw.randint(4, 70), 64])
        tokens = stock[:length] if draw.random() < 0.5 else draw.choices(range(1000), k=length)
        return tokens + draw.choices(range(3), k=draw.choice([0, 0, 1]))

    tree = {"prompt": piece(), "candidates": [piece() for _ in range(draw.randint(1, 4))]}
    tree["candidates"].append(draw.choice(tree["candidates"]))
    if draw.random() < 0.3:
        tree |= {"labels": draw.sample(range(1000), 3), "hidden": True}
    if depth > 1:
        tree["questions"] = [random_tree(draw, depth - 1, stock) for _ in range(draw.randint(1, 2))]
    return tree


def random_trees(count: int) -> list[dict]:
    draw = random.Random(4)
    stock = draw.choices(range(1000), k=70)
    trees = [random_tree(draw, 1 + index % 5, stock) for index in range(count)]
    for tree in trees:
        tree["prompt"] += draw.choices(range(1000), k=draw.choice([1, 35, 64, 130]))
    return trees


def leaves(tree: dict, answer: dict, context=()):
    """Each candidate's context, its own tokens and its answer."""
    context = (*context, *tree["prompt"])
    for candidate, result in zip(tree["candidates"], answer["candidates"], strict=True):
        yield context, tuple(candidate), result
    for pair in zip(tree.get("questions", []), answer.get("questions", []), strict=True):
        yield from leaves(*pair, context)


def trie_nodes(sequences) -> int:
    root, count = {}, 0
    for sequence in sequences:
        node = root
        for token in sequence:
            count += token not in node
            node = node.setdefault(token, {})
    return count


@pytest.mark.parametrize("options", [(), ("--step-rows", 37), ("--parallel", 8)], ids=str)
def test_random_trees_score_as_without_sharing(anywhere, options):
    trees = random_trees(20)
    shared = anywhere.scores(trees, *SMALL_HYBRID, *options)
    alone = anywhere.scores(trees, *SMALL_HYBRID, "--no-share")
    for tree, ours, theirs in zip(trees, shared, alone, strict=True):
        assert without_usage(ours) == without_usage(theirs)
        sequences = [context + candidate for context, candidate, _ in leaves(tree, ours)]
        assert ours["usage"]["computed_tokens"] <= trie_nodes(sequences)
        assert ours["usage"]["computed_tokens"] < theirs["usage"]["computed_tokens"]


def test_scores_are_those_of_a_cold_run(anywhere):
    """`run` shares none of the plan's code."""
    trees = random_trees(4)
    found = [
        leaf
        for pair in zip(trees, anywhere.scores(trees, *SMALL_HYBRID), strict=True)
        for leaf in leaves(*pair)
    ]
    requests = [
        {"prompt": context + tokens, "max_tokens": 0, "prompt_logprobs": 0}
        for context, tokens, _ in found
    ]
    for (context, tokens, result), cold in zip(
        found, anywhere.answers(requests, *SMALL_HYBRID), strict=True
    ):
        assert result["tokens"] == list(tokens)
        assert result["token_logprobs"] == cold["prompt_logprobs"][len(context) - 1 :]
        assert result["logprob"] == pytest.approx(math.fsum(result["token_logprobs"]))


def test_a_large_tree_goes_in_waves_within_a_memory_limit(reprise, tmp_path):
    draw = random.Random(1)
    candidates = [draw.choices(range(1000), k=3) for _ in range(600)]
    tree = {"prompt": draw.choices(range(1000), k=100), "candidates": candidates}
    trace = tmp_path / "trace.json"

    def run(*options) -> tuple[dict, list[str]]:
        (answer,) = reprise.scores(
            [tree], *SMALL_HYBRID, "--trace", trace, "--step-rows", 512, "--context", 200, *options
        )
        return answer, [event["name"] for event in json.loads(trace.read_text())]

    roomy, few = run()
    tight, many = run("--device-memory-mib", 13)
    assert tight == roomy
    assert many.count("trunk") > few.count("trunk") > 1
    # A step that was refused and halved costs no wait.
    assert [names.count("wait") - names.count("trunk") for names in (few, many)] == [0, 0]


def test_documents_share_a_pass(reprise, tmp_path):
    trees = [{"prompt": [index] * 20, "candidates": [[1, 2], [3, 4]]} for index in range(5)]
    path = tmp_path / "requests.jsonl"
    path.write_text("\n".join(map(json.dumps, trees)))
    reprise.output(
        "score", *SMALL_HYBRID, "--requests", path, "--parallel", 5, "--trace", tmp_path / "t"
    )
    (step,) = [e for e in json.loads((tmp_path / "t").read_text()) if e["name"] == "trunk"]
    assert step["args"]["detail"].startswith("110 rows")


def test_many_single_tokens_cost_no_rows(anywhere):
    request = {
        "prompt": [1, 2, 3],
        "candidates": [[token] for token in range(1000)],
        "labels": [5, 6],
    }
    (answer,) = anywhere.scores([request], *SMALL_HYBRID, "--step-rows", 1)
    assert answer["usage"]["computed_tokens"] == 3
    for candidate in answer["candidates"]:
        assert candidate["probability"] == pytest.approx(math.exp(candidate["logprob"]), rel=1e-4)
    assert [label["logprob"] for label in answer["labels"]] == [
        c["logprob"] for c in answer["candidates"][5:7]
    ]
    assert sum(label["probability"] for label in answer["labels"]) == pytest.approx(1)


def test_text_is_tokenised_as_joined(reprise, smollm):
    tokenizer = Tokenizer.from_file(str(smollm / "tokenizer.json"))
    texts = ["Paris", "Lyon, I think", "", " 12", "\n\nNo", "<|im_end|>"]
    questions = [{"prompt": prompt, "candidates": texts} for prompt in ("ital of France is ", "")]
    (answer,) = reprise.scores([{"prompt": "The cap", "questions": questions}], smollm)
    requests = []
    for question, scored in zip(questions, answer["questions"], strict=True):
        context = tokenizer.encode("The cap" + question["prompt"]).ids
        joined = [tokenizer.encode("The cap" + question["prompt"] + text).ids for text in texts]
        shared = max(
            n for n in range(len(context) + 1) if all(j[:n] == context[:n] for j in joined)
        )
        for whole, result in zip(joined, scored["candidates"], strict=True):
            assert result["tokens"] == whole[shared:]
            requests.append({"prompt": whole[:shared], "candidates": [whole[shared:]]})
    as_text = [
        result["logprob"] for scored in answer["questions"] for result in scored["candidates"]
    ]
    assert [a["candidates"][0]["logprob"] for a in reprise.scores(requests, smollm)] == as_text
    paris, lyon, *_ = answer["questions"][0]["candidates"]
    assert tokenizer.decode(paris["tokens"]) == " Paris"
    assert paris["logprob"] > lyon["logprob"]


def test_where_the_joint_lies_changes_no_score(reprise, smollm):
    """Only "Paris" takes the space into its token, but "1" must pay for it too."""
    early = {"prompt": "The capital of France is", "candidates": [" Paris", " 1"]}
    late = {"prompt": "The capital of France is ", "candidates": ["Paris", "1"]}
    answers = reprise.scores([early, late], smollm)
    for candidate in answers[0]["candidates"]:
        candidate["text"] = candidate["text"].lstrip()
    first, second = results(answers)
    assert first == second


def test_a_tree_whose_checkpoints_do_not_fit_is_read_again(reprise):
    def halves(depth: int, first: int) -> dict:
        more = {"questions": [halves(depth - 1, i) for i in (1, 2)]} if depth else {"labels": [1]}
        return {"prompt": [first] * 100} | more

    trees = [{"prompt": [1, 2], "labels": [3]}, halves(4, 0), {"prompt": [4], "labels": [3]}]
    options = (
        "--device-memory-mib",
        8,
        "--step-rows",
        32,
        "--context",
        500,
        "--parallel",
        3,
        "--no-cache",
    )
    tight, roomy = (reprise.scores(trees, *SMALL_HYBRID, *more) for more in (options, ()))
    assert results(tight) == results(roomy)
    assert tight[1]["usage"]["computed_tokens"] > roomy[1]["usage"]["computed_tokens"]


def test_messages_have_thinking_off(reprise, hybrid, tmp_path):
    template = tmp_path / "t.jinja"
    template.write_text(
        "{{ messages[0].content }}{{ 'off' if enable_thinking is false else 'on' }}"
    )
    chat = {"messages": [{"role": "user", "content": "Hi"}]}
    requests = [
        chat,
        {"prompt": "Hioff"},
        chat | {"chat_template_kwargs": {"enable_thinking": True}},
        {"prompt": "Hion"},
    ]
    off, plain_off, on, plain_on = reprise.scores(
        [r | {"candidates": ["ab"]} for r in requests], hybrid, "--chat-template", template
    )
    assert off == plain_off != on == plain_on


def test_hidden_states_and_a_linear_head(anywhere, hybrid, tmp_path):
    weight, bias = torch.randn(3, 128).bfloat16(), torch.randn(3)
    save_file({"score.weight": weight, "score.bias": bias}, tmp_path / "head.safetensors")
    request = {"prompt": [5] * 70, "questions": [{"prompt": [6, 7], "hidden": True, "head": True}]}
    (answer,) = anywhere.scores([request], hybrid, "--head", tmp_path / "head.safetensors")
    hidden, head = (torch.tensor(answer["questions"][0][name]) for name in ("hidden", "head"))
    model = AutoModelForCausalLM.from_pretrained(hybrid, dtype=torch.float32).model
    expected = model(torch.tensor([[5] * 70 + [6, 7]])).last_hidden_state[0, -1]
    assert (hidden - expected).norm() < 0.05 * expected.norm()
    torch.testing.assert_close(head, weight.float() @ hidden + bias)

    save_file({"weight": weight[:, :64].contiguous()}, tmp_path / "head.safetensors")
    line = anywhere.refusal(
        "score", hybrid, "--requests", "-", "--head", tmp_path / "head.safetensors"
    )
    assert "[3, 64]; the model needs [3, 128]" in line


def nested(depth: int) -> dict:
    return (
        {"prompt": [1], "questions": [nested(depth - 1)]}
        if depth
        else {"prompt": [1], "hidden": True}
    )


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({"candidates": ["a"]}, "neither prompt nor messages"),
        ({"prompt": "a"}, "candidates is missing"),
        ({"prompt": "a", "candidates": []}, "candidates is []"),
        ({"prompt": "a", "candidates": "b"}, "it must be a list"),
        ({"prompt": "a", "candidates": ["b", 7]}, "candidates[1] is 7"),
        ({"prompt": "a", "candidates": [[1, "b"]]}, "candidates[0][1]"),
        ({"prompt": "a", "candidates": [[300]]}, "token id 300 is out of range"),
        ({"prompt": "", "candidates": ["a"]}, "the prompt before candidates[0] is empty"),
        ({"prompt": [], "hidden": True}, "is empty"),
        ({"prompt": "a", "questions": ["b"]}, 'questions[0] is "b"'),
        ({"prompt": "a", "questions": [{"candidates": ["b"]}]}, "questions[0].prompt is missing"),
        ({"prompt": "a", "labels": ["yes"]}, "a label is one token, not 3"),
        ({"prompt": "a", "head": True}, "--head"),
        ({"prompt": ["a", {"hole": "x"}], "hidden": True}, "the hole 'x' has no value"),
        ({"holes": {"x": "a"}}, "the plans are: none"),
        ({"prompt": "a" * 999, "candidates": ["bc"]}, "1,001 tokens; --context is 1,000"),
        ({"prompt": "a", "candidates": ["b"] * 65537}, "more than 65,536 leaves"),
        ({"prompt": "a", "labels": [1] * 65537}, "more than 65,536 labels"),
        (nested(17), "more than 16 levels of questions"),
        ({"prompt": ["a"] * 1025, "hidden": True}, "more than 1,024 levels of depth"),
        ({"prompt": [1], "candidates": [[1] * 900] * 4700}, "more than 4,194,304 tokens"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_bad_request_spares_the_others(reprise, hybrid, request_, named):
    lines = "\n".join(json.dumps(each) for each in (nested(16), request_, nested(16)))
    done = reprise.call(
        "score", hybrid, "--requests", "-", "--context", 1000, "--parallel", 3, stdin=lines
    )
    before, bad, after = parse_answers(done.stdout)
    assert done.returncode == 1
    assert "questions" in before
    assert without_usage(before) == without_usage(after)
    assert bad["error"]["message"].startswith("line 2: ")
    assert named in bad["error"]["message"]


def test_bench_tree(anywhere):
    output = anywhere.output(
        "bench",
        "tree",
        *SMALL_HYBRID,
        "--tokens",
        35,
        "--candidates",
        "2,8",
        "--repeats",
        1,
        "--json",
    )
    assert [json.loads(line)["computed_tokens"] for line in output.splitlines()] == [
        35 + 64,
        35 + 256,
    ]
