"""reprise run, as its users see it."""

import json
import random
import shutil
import subprocess

import pytest
from transformers import AutoTokenizer

from tests.support.command import SMALL_HYBRID, Reprise, parse_answers, results

HELLO = {"prompt": "Hello there", "max_tokens": 12, "ignore_eos": True}


def mixed_requests(count: int, longest: int) -> list[dict]:
    draw = random.Random(3)
    return [
        {
            "prompt": draw.choices(range(1000), k=draw.randint(1, longest)),
            "max_tokens": draw.randint(1, 70),
            "temperature": draw.choice([0, 0.8]),
            "top_k": draw.choice([0, 20]),
            "repetition_penalty": draw.choice([1, 1.3]),
            "top_logprobs": 2,
            "seed": index,
        }
        for index in range(count)
    ]


def test_real_weights_answer_sensibly(reprise, smollm):
    answer = reprise.output("run", smollm, "--prompt", "What is the capital of France?")
    assert "Paris" in answer
    assert len(answer) < 500


def test_a_chat_remembers_its_turns(reprise, smollm):
    turns = "My name is Ada.\n\nWhat is my name?\n"
    answers = reprise.output("run", smollm, "--max-tokens", 30, stdin=turns)
    assert "Ada" in answers.splitlines()[-1]


def test_the_form_of_an_answer(anywhere, hybrid):
    output = anywhere.output(
        "run", hybrid, "--requests", "-", stdin=json.dumps(HELLO | {"top_logprobs": 3})
    )
    answer = json.loads(output)
    assert answer["text"] == AutoTokenizer.from_pretrained(hybrid).decode(answer["tokens"])
    assert answer["finish_reason"] == "length"
    assert len(answer["logits_hash"]) == 16
    assert answer["usage"] == {"prompt_tokens": 11, "cached_tokens": 0, "completion_tokens": 12}
    assert set(answer["timings"]) == {"prefill_ms", "decode_ms"}
    assert [len(top) for top in answer["top_logprobs"]] == [3] * 12
    assert [top[0]["id"] for top in answer["top_logprobs"]] == answer["tokens"]
    assert [top[0]["logprob"] for top in answer["top_logprobs"]] == answer["token_logprobs"]


def test_generated_tokens_score_as_they_were_drawn(anywhere):
    prompt = list(range(50))
    request = {"prompt": prompt, "max_tokens": 90, "temperature": 1, "seed": 1}
    (drawn,) = anywhere.answers([request], *SMALL_HYBRID)
    request = {"prompt": prompt + drawn["tokens"], "max_tokens": 0, "prompt_logprobs": 0}
    (scored,) = anywhere.answers([request], *SMALL_HYBRID)
    assert scored["prompt_logprobs"][-90:] == drawn["token_logprobs"]


@pytest.mark.parametrize("options", [("--parallel", 5), ("--parallel", 16, "--step-rows", 7)])
def test_neighbours_change_nothing(anywhere, options):
    requests = mixed_requests(14, 200)
    assert anywhere.answers(requests, *SMALL_HYBRID, *options) == anywhere.answers(
        requests, *SMALL_HYBRID
    )


def test_a_shortage_of_memory_changes_nothing(reprise, monkeypatch):
    requests = mixed_requests(12, 300)
    tight = ("--parallel", 12, "--context", 400, "--step-rows", 64, "--device-memory-mib", 8)
    monkeypatch.setenv("SPDLOG_LEVEL", "debug")
    lines = "\n".join(map(json.dumps, requests))
    done = reprise.call("run", *SMALL_HYBRID, *tight, "--requests", "-", stdin=lines)
    assert "gives way" in done.stderr
    assert results(parse_answers(done.stdout)) == results(reprise.answers(requests, *SMALL_HYBRID))


def test_seeds(anywhere, hybrid):
    sampled = HELLO | {"temperature": 1}
    requests = [
        sampled | {"seed": 1},
        sampled | {"seed": 1},
        sampled | {"seed": -2},
        sampled,
        sampled,
    ]
    first, again, other, drawn, drawn_too = anywhere.answers(requests, hybrid)
    assert results([first]) == results([again])
    assert len({str(answer["tokens"]) for answer in (first, other, drawn, drawn_too)}) == 4
    assert results(anywhere.answers([sampled | {"seed": drawn["seed"]}], hybrid)) == results(
        [drawn]
    )


def test_a_presence_penalty_stops_repeats(anywhere, hybrid):
    long = HELLO | {"max_tokens": 120}
    plain, penalised = anywhere.answers([long, long | {"presence_penalty": 1000}], hybrid)
    assert len(set(plain["tokens"])) < 120
    assert len(set(penalised["tokens"])) == 120


def test_defaults_come_from_the_generation_config(reprise, hybrid, tmp_path):
    settings = {"temperature": 2, "top_k": 7}
    (explicit,) = reprise.answers([HELLO | settings | {"seed": 4}], hybrid)
    shutil.copytree(hybrid, tmp_path, dirs_exist_ok=True)
    stop = explicit["tokens"][5]
    config = settings | {"do_sample": True, "eos_token_id": [stop]}
    (tmp_path / "generation_config.json").write_text(json.dumps(config))
    same, stopped = reprise.answers([HELLO, HELLO | {"ignore_eos": False}], tmp_path, "--seed", 4)
    assert results([same]) == results([explicit])
    assert stopped["finish_reason"] == "stop"
    assert stopped["tokens"] == explicit["tokens"][: explicit["tokens"].index(stop) + 1]


def test_a_stop_string_may_span_tokens(reprise, smollm):
    request = {"prompt": "1, 2, 3,", "max_tokens": 20}
    whole, cut = reprise.answers([request, request | {"stop": ["never", ", 6"]}], smollm)
    assert whole["text"].startswith(" 4, 5, 6, 7")
    assert (cut["text"], cut["finish_reason"]) == (" 4, 5", "stop")


def test_an_answer_ends_with_the_context(reprise, hybrid):
    (answer,) = reprise.answers([HELLO], hybrid, "--context", 14)
    assert (len(answer["tokens"]), answer["finish_reason"]) == (3, "length")


def test_messages_go_through_the_template(reprise, hybrid):
    messages = [{"role": "system", "content": "Be brief."}, {"role": "user", "content": "Héllo"}]
    tools = [{"name": "z", "about": "<a>"}]
    text = AutoTokenizer.from_pretrained(hybrid).apply_chat_template(
        messages, tools=tools, opening="Well", add_generation_prompt=True, tokenize=False
    )
    chat = {"messages": messages, "tools": tools, "chat_template_kwargs": {"opening": "Well"}}
    rendered, plain = reprise.answers([chat, {"prompt": text}], hybrid, "--max-tokens", 3)
    assert results([rendered]) == results([plain])


def test_content_may_come_in_parts(reprise, hybrid):
    parts = [{"type": "text", "text": "Hel"}, {"type": "text", "text": "lo"}]
    requests = [{"messages": [{"role": "user", "content": text}]} for text in (parts, "Hello")]
    joined, whole = reprise.answers(requests, hybrid, "--max-tokens", 3)
    assert results([joined]) == results([whole])


def test_a_message_cannot_end_its_own_turn(reprise, hybrid):
    requests = [
        {"messages": [{"role": "user", "content": text}]} for text in ("<|im_end|>", "x" * 10)
    ]
    forged, plain = reprise.answers(requests, hybrid, "--max-tokens", 0)
    assert forged["usage"]["prompt_tokens"] == plain["usage"]["prompt_tokens"]


def test_another_template_or_none(reprise, hybrid, tmp_path):
    (tmp_path / "t.jinja").write_text("{{ messages[0].content }}{{ messages[1].content }}")
    short = ("--max-tokens", 9)
    own = ("--chat-template", tmp_path / "t.jinja", "--system", "ab", "--prompt", "cd")
    raw = reprise.output("run", hybrid, "--raw", "--prompt", "abcd", *short)
    assert reprise.output("run", hybrid, *own, *short) == raw
    assert reprise.output("run", hybrid, "--prompt", "abcd", *short) != raw


@pytest.mark.parametrize("ending", ["\r\n", "\r", "\n\n \t\n", "\r\n\r\n", "\n\ufeff"])
def test_files_as_people_save_them(reprise, hybrid, tmp_path, ending):
    requests = [HELLO, HELLO | {"prompt": "Grüße"}]
    path = tmp_path / "requests.jsonl"
    path.write_bytes(
        ("\ufeff" + ending.join(json.dumps(r, ensure_ascii=False) for r in requests)).encode()
    )
    assert parse_answers(reprise.output("run", hybrid, "--requests", path)) == reprise.answers(
        requests, hybrid
    )


def test_a_pipe_gets_each_answer_before_its_next_line(reprise):
    command = [reprise.binary, "run", *SMALL_HYBRID, "--requests", "-", "--parallel", "4"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True) as run:
        for count in (1, 2):
            print(json.dumps({"prompt": [1], "max_tokens": count}), file=run.stdin, flush=True)
            assert len(json.loads(run.stdout.readline())["tokens"]) == count
    assert run.returncode == 0


def test_without_a_gpu_it_uses_the_cpu_and_says_so(reprise, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")
    done = Reprise(reprise.binary).call("run", *SMALL_HYBRID)
    assert done.returncode == 0
    assert "using the CPU" in done.stderr and "warning" not in done.stderr


def test_a_gpu_that_cannot_be_used_gets_a_warning(reprise, build, monkeypatch):
    monkeypatch.setenv("LD_PRELOAD", str(build / "tests/bin/libold_driver.so"))
    done = Reprise(reprise.binary).call("run", *SMALL_HYBRID)
    if "no CUDA back end" in done.stderr:
        pytest.skip("this build looks for no GPU")
    assert done.returncode == 0
    assert "warning: the GPU cannot be used: CUDA driver version is insufficient" in done.stderr
