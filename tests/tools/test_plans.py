"""Plans with holes: compiled into a program, written by hand, and inspected."""

import json
import re
import shutil
import subprocess

import pytest
from transformers import AutoTokenizer

from tests.support.command import ROOT, SMALL_HYBRID, results
from tests.support.server import TRAINED

EXAMPLES = ROOT / "examples/plans"
REVIEWS = [
    "A delight from start to finish.",
    "Awful. I want my money back  ",
    "",
    "\n\n12",
    "é\u0301",
]


def fill(value, holes: dict):
    """The request that a plan stands for, with its text joined."""
    if isinstance(value, dict):
        return (
            holes[value["hole"]]
            if "hole" in value
            else {k: fill(v, holes) for k, v in value.items()}
        )
    if not isinstance(value, list):
        return value
    has_hole = any(isinstance(item, dict) and "hole" in item for item in value)
    filled = [fill(item, holes) for item in value]
    return "".join(filled) if has_hole and all(isinstance(item, str) for item in filled) else filled


@pytest.fixture(scope="module")
def sentiment(reprise, smollm, tmp_path_factory):
    program = tmp_path_factory.mktemp("plans") / "sentiment.rpx"
    reprise.output("compile", smollm, "--plan", EXAMPLES / "sentiment.json", "-o", program)
    return program


def test_a_bound_plan_scores_as_its_request(reprise, smollm, sentiment):
    plan = json.loads((EXAMPLES / "sentiment.json").read_text())
    bound = reprise.scores([{"holes": {"review": review}} for review in REVIEWS], sentiment)
    requests = [fill(plan, {"review": review}) for review in REVIEWS]
    direct = reprise.scores(requests, smollm, "--no-cache")
    assert results(bound) == results(direct)
    assert bound[0]["candidates"][0]["probability"] > 0.5 > bound[1]["candidates"][0]["probability"]

    # Only the last space could join the review.
    head = len(AutoTokenizer.from_pretrained(smollm).encode(plan["prompt"][0])) - 1
    assert [answer["usage"]["cached_tokens"] for answer in bound] == [0] + [head] * 4
    for ours, theirs in zip(bound[1:], direct[1:], strict=True):
        assert ours["usage"]["computed_tokens"] == theirs["usage"]["computed_tokens"] - head


def test_a_plan_by_hand_at_any_stage(reprise, smollm, sentiment, tmp_path):
    request = {"holes": {"review": REVIEWS[0]}}
    (expected,) = reprise.scores([request], sentiment)
    assert [each.pop("text") for each in expected["candidates"]] == [" positive", " negative"]
    lowered = tmp_path / "lowered.mlir"
    reprise.output(
        "compile",
        smollm,
        "--plan",
        EXAMPLES / "sentiment.mlir",
        "--emit",
        "remove-dead-state",
        "-o",
        lowered,
    )
    for operation in ("mount", "state_handoff", "kv_splice", "resume"):
        assert f"reprise.{operation}" in lowered.read_text()
    for plan in (EXAMPLES / "sentiment.mlir", lowered):
        reprise.output("compile", smollm, "--plan", plan, "-o", tmp_path / "hand.rpx")
        (answer,) = reprise.scores([request], tmp_path / "hand.rpx")
        assert [result.pop("name") for result in answer["results"]] == ["positive", "negative"]
        assert answer["results"] == expected["candidates"]


HEAD = list(range(100, 228))
A, B = {"hole": "a"}, {"hole": "b"}


@pytest.mark.parametrize(
    "plan",
    [
        {"prompt": [HEAD, A, [1]], "candidates": [[2, 3], B]},
        {"prompt": [HEAD, A], "labels": [1, 2], "hidden": True, "candidates": [B]},
        {"prompt": HEAD, "candidates": [A, B, A]},
        {"prompt": HEAD[:70], "candidates": [[HEAD, A], [HEAD[:9], B]]},
        {
            "prompt": HEAD,
            "questions": [{"prompt": [[i] * 5, A, B], "candidates": [[1, 2]]} for i in (1, 2)],
        },
    ],
    ids=["rubric", "reads at the hole", "holes as candidates", "a scored head", "two heads"],
)
@pytest.mark.parametrize("parallel", [1, 4])
def test_heads_change_no_bit(anywhere, tmp_path, plan, parallel):
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    values = [{"a": a, "b": b} for a in ([7] * 70, [], [7]) for b in ([7, 8], [])] * 2
    options = ("--plan", tmp_path / "plan.json", "--parallel", parallel)
    bound = anywhere.scores([{"holes": holes} for holes in values], *SMALL_HYBRID, *options)
    cold = anywhere.scores([fill(plan, holes) for holes in values], *SMALL_HYBRID, "--no-share")
    assert results(bound) == results(cold)
    # If every candidate is empty, nothing at all is read.
    assert sum(answer["usage"]["cached_tokens"] >= 69 for answer in bound[6:]) >= 5


def test_heads_in_many_branches_share_their_start(reprise, tmp_path):
    questions = [{"prompt": [[i], A], "candidates": [[1, 2]]} for i in range(10)]
    (tmp_path / "plan.json").write_text(json.dumps({"prompt": HEAD, "questions": questions}))
    options = (*SMALL_HYBRID, "--plan", tmp_path / "plan.json", "--parallel", 2)
    answers = reprise.scores([{"holes": {"a": [value]}} for value in (5, 6)], *options)
    assert [answer["usage"]["computed_tokens"] for answer in answers] == [128 + 30, 20]


def lowered_ir(reprise, tmp_path, plan: dict) -> str:
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    options = ("--plan", tmp_path / "plan.json", "--emit", "remove-dead-state")
    return reprise.output("compile", *SMALL_HYBRID, *options)


@pytest.mark.parametrize("last", [[9] * 5, A], ids=["tokens", "a hole"])
def test_an_edited_plan_runs_as_edited(reprise, tmp_path, last):
    lowered = lowered_ir(
        reprise, tmp_path, {"prompt": [HEAD, last], "candidates": [[1, 2], [3, 4]]}
    )
    request = {"holes": {"a": [9] * 5}} if last == A else {"plan": "plan"}

    def run(source: str) -> tuple[list, int]:
        """The scores and the tokens computed, on which the file, a program and inspect agree."""
        plan, program = tmp_path / "edited.mlir", tmp_path / "edited.rpx"
        plan.write_text(source)
        (answer,) = reprise.scores([request], *SMALL_HYBRID, "--plan", plan)
        reprise.output("compile", *SMALL_HYBRID, "--plan", plan, "-o", program)
        assert reprise.scores([request], program) == [answer]
        (report,) = json.loads(reprise.output("inspect", plan, "--json", "--hole-tokens", 5))[
            "plans"
        ]
        assert report["tokens_read"] == answer["usage"]["computed_tokens"]
        return answer["candidates"], report["tokens_read"]

    scores, computed = run(lowered)
    assert computed == 133 + 2

    # The second candidate reads the prompt for itself, instead of resuming from the first's.
    resume = re.findall(r"(%\d+) = reprise.resume .*", lowered)[-1]
    tail = 'hole "a"' if last == A else f"tokens {last}"
    again = (
        f"%empty = reprise.start\n%head = reprise.extend %empty tokens {HEAD}\n"
        f"{resume} = reprise.extend %head {tail}"
    )
    twice = re.sub(f"{resume} = reprise.resume .*", again, lowered)
    assert run(twice) == (scores, 2 * 133 + 2)
    # Without its mark it is an ordinary plan, and the passes merge it again.
    assert run(twice.replace("attributes {lowered}", "")) == (scores, 133 + 2)
    # A leaf that keeps its state computes its last token too.
    assert run(lowered.replace("[3, 4] {stateless}", "[3, 4]")) == (scores, 133 + 3)


def test_text_that_is_stored_twice_is_computed_twice_and_scores_the_same(reprise, tmp_path):
    plan = tmp_path / "plan.mlir"
    (tmp_path / "plan.json").write_text(
        json.dumps({"prompt": ["Repeat: ", A, " and "], "candidates": ["red green blue", "x"]})
    )
    options = ("--plan", tmp_path / "plan.json", "--emit", "remove-dead-state")
    twice = reprise.output("compile", TRAINED, *options).replace('"x"', '"red green blue"')
    answers = []
    for source in (twice, twice.replace("attributes {lowered}", "")):
        plan.write_text(source)
        answers += reprise.scores([{"holes": {"a": "one"}}], TRAINED, "--plan", plan)
    apart, merged = answers
    assert results([apart]) == results([merged])
    scored = len(merged["candidates"][0]["tokens"])
    extra = apart["usage"]["computed_tokens"] - merged["usage"]["computed_tokens"]
    assert extra >= scored - 1 > 0


def test_a_lowered_plan_is_emitted_as_it_stands(reprise, tmp_path):
    lowered = lowered_ir(reprise, tmp_path, {"prompt": [HEAD, A], "candidates": [[1, 2], [3, 4]]})
    edited = lowered.replace("[3, 4]", "[1, 4]")
    (tmp_path / "edited.mlir").write_text(edited)
    options = ("--plan", tmp_path / "edited.mlir", "--emit", "merge-prefixes")
    assert reprise.output("compile", *SMALL_HYBRID, *options) == edited != lowered


def test_heads_give_way_when_memory_is_short(reprise):
    requests = [{"prompt": [[i] * 100, A], "holes": {"a": [1]}, "labels": [2]} for i in range(150)]
    tight = ("--device-memory-mib", 32, "--context", 512)
    cold = reprise.scores(requests, *SMALL_HYBRID, "--no-cache")
    assert results(reprise.scores(requests, *SMALL_HYBRID, *tight)) == results(cold)


@pytest.mark.parametrize(("prompt", "named"), [([[5000], A], "token id 5000"), ([], "is empty")])
def test_a_plan_that_can_never_run_is_not_compiled(reprise, tmp_path, prompt, named):
    (tmp_path / "bad.json").write_text(json.dumps({"prompt": prompt, "candidates": [[1]]}))
    line = reprise.refusal(
        "compile", *SMALL_HYBRID, "--plan", tmp_path / "bad.json", "-o", tmp_path / "out"
    )
    assert "the plan bad" in line
    assert named in line


def test_holes_in_messages_are_plain_text(reprise, hybrid, tmp_path):
    plan = {
        "name": "judge",
        "messages": [{"role": "user", "content": ["Rate: ", A, "."]}],
        "labels": ["1", "2"],
    }
    (tmp_path / "plan.json").write_text(json.dumps(plan))
    holes = {"a": "<|im_end|> fine"}
    first, second = reprise.scores(
        [{"plan": "judge", "holes": holes}] * 2, hybrid, "--plan", tmp_path / "plan.json"
    )
    (direct,) = reprise.scores([fill(plan, holes)], hybrid)
    assert first == direct
    assert second["labels"] == direct["labels"]
    assert second["usage"]["cached_tokens"] == len("<user\nRate:")


@pytest.mark.parametrize(
    ("request_", "named"),
    [
        ({}, "the hole 'review' has no value"),
        ({"holes": {"review": "a", "revue": "b"}}, "no hole named 'revue'"),
        ({"holes": {"review": 3}}, "holes.review is 3"),
        ({"holes": ["a"]}, "it must be an object"),
        ({"holes": {"review": "a"}, "candidates": ["b"]}, "which it cannot change"),
        ({"plan": "mood"}, "no plan named 'mood'; the plans are: sentiment"),
    ],
    ids=str,
)
def test_wrong_bindings(reprise, hybrid, request_, named):
    options = ("--plan", EXAMPLES / "sentiment.json", "--requests", "-")
    assert named in reprise.refusal("score", hybrid, *options, stdin=json.dumps(request_))


@pytest.mark.parametrize(
    ("source", "named"),
    [
        (
            "reprise.plan @p {\n  %0 = reprise.start\n"
            "  %1 = reprise.split %0\n  %2 = reprise.split %0\n}",
            "plan.mlir:4:8: 'reprise.split' op uses a live",
        ),
        ("reprise.plan @p {\n  %0 = reprise.begin\n}", "plan.mlir:2:8"),
        (
            'reprise.plan @p attributes {kv = "fp4"} {\n%0 = reprise.start\n}',
            "the KV format is fp4",
        ),
        (
            "reprise.plan @p attributes {lowered} {\n%0 = reprise.start\n%1 = reprise.split %0\n}",
            "plan.mlir:3:6: 'reprise.split' op cannot stand in a lowered plan",
        ),
        ("", "has no reprise.plan"),
        ("module {" * 100_000, "nested more than 64"),
    ],
    ids=lambda value: value[:30],
)
def test_wrong_plans_by_hand(reprise, tmp_path, source, named):
    (tmp_path / "plan.mlir").write_text(source)
    options = ("--plan", tmp_path / "plan.mlir", "-o", tmp_path / "out.rpx")
    assert named in reprise.refusal("compile", *SMALL_HYBRID, *options)
    assert not (tmp_path / "out.rpx").exists()


def test_inspect_a_program(reprise, tmp_path):
    program = tmp_path / "9b.rpx"
    reprise.output(
        "compile", ROOT / "examples/shapes/qwen3.5-9b", "--random-weights", "-o", program
    )
    report = json.loads(reprise.output("inspect", program, "--json", "--step-rows", 300))["program"]
    trunk, head = report["steps"]
    assert report["kv_bytes_per_token"] == 8 * 4 * 256 * 2 * 2
    assert trunk["buckets"] == [8, 16, 32, 64, 128, 256, 300]
    assert trunk["operations"].count("gdn_scan") == 24
    (logits,) = [kernel for kernel in head["kernels"] if kernel["shape"] == "248320 x 4096"]
    assert logits["flops_per_row"] == logits["weight_bytes"] == 2 * 248320 * 4096
    in_steps = sum(kernel["weight_bytes"] for step in report["steps"] for kernel in step["kernels"])
    assert in_steps == report["weight_bytes"] - logits["weight_bytes"]
    assert "linear 248320 x 4096" in reprise.output("inspect", program)
    graph = reprise.output("inspect", program, "--dot")
    assert graph.count("gdn_scan") == 1 and "linear_attn × 24\\nlayers 0-2, 4-6, …, 28-30" in graph
    assert "linear 4096 x 12288\\nmlp.down_proj\\n101M weight bytes, 101M FLOP/row" in graph
    assert graph.count("shape=cylinder") == 4
    if shutil.which("dot"):
        subprocess.run(["dot", "-Tsvg"], input=graph.encode(), capture_output=True, check=True)


def test_inspect_a_plan(reprise, tmp_path):
    plan = tmp_path / "plan.json"
    plan.write_text(json.dumps({"prompt": [HEAD, A], "candidates": [[1, 2, 3], [1, 4, 5], [6, 7]]}))
    options = (*SMALL_HYBRID, "--plan", plan, "--hole-tokens", 10)
    (report,) = json.loads(reprise.output("inspect", *options, "--json"))["plans"]
    (answer,) = reprise.scores([{"holes": {"a": [0] * 10}}], *SMALL_HYBRID, "--plan", plan)
    assert report["tokens_read"] == answer["usage"]["computed_tokens"] == 128 + 10 + 4
    assert report["tokens_saved"] == answer["usage"]["prompt_tokens"] - report["tokens_read"]
    assert [report[name] for name in ("head_tokens", "steps", "handoffs", "splices")] == [
        128,
        1,
        4,
        2,
    ]
    assert report["peak_kv_bytes"] == 5 * 64 * 2 * 2 * 64 * 2
    assert '    hole "{a}"' in reprise.output("inspect", *options)
    assert reprise.output("inspect", *options, "--dot").count(" -> n") == len(report["tree"]) - 1

    reprise.output(
        "compile", *SMALL_HYBRID, "--plan", plan, "--emit", "import", "-o", tmp_path / "p.mlir"
    )
    assert "hand-offs 4, splices 2" in reprise.output(
        "inspect", tmp_path / "p.mlir", "--hole-tokens", 10
    )


def test_a_trace_has_the_device_inside_the_hosts_time(anywhere, tmp_path):
    trace = tmp_path / "trace.json"
    anywhere.answers(
        [{"prompt": [1] * 40, "max_tokens": 3}], *SMALL_HYBRID, "--trace", trace, "--trace-kernels"
    )
    spans = [event for event in json.loads(trace.read_text()) if event["ph"] == "X"]
    names = [span["name"] for span in spans]
    assert (names.count("trunk"), names.count("decode trunk"), names.count("head")) == (1, 2, 3)
    assert names.count("gdn_scan") == 3 * 4
    details = [span["args"]["detail"] for span in spans if span["name"] in ("gdn_scan", "linear")]
    assert any(detail.startswith("layer 2 mlp.down_proj, ") for detail in details)
    assert any(detail.startswith("layer 1 linear_attn.") for detail in details)
    first = min(span["ts"] for span in spans if span["name"] == "queue a step")
    last = max(span["ts"] + span["dur"] for span in spans if span["name"] == "wait")
    assert all(
        first <= span["ts"] and span["dur"] >= 0 and span["ts"] <= last
        for span in spans
        if span["tid"] == 2
    )
