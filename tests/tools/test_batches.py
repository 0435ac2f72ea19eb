"""Files of requests: their ids, OpenAI's form, resuming, and plans that generate."""

import fcntl
import json
import re
import shutil
import subprocess
from pathlib import Path

import jsonschema
import pytest
from openai.types.chat import ChatCompletion

from tests.support.command import ROOT, SMALL_HYBRID, parse_answers, results
from tests.support.server import CHAT, TRAINED, Server, essence, eventually, user
from tests.support.terminal import in_terminal, until_exit
from tests.trained.toolbox import declaration

SMALL_LLAMA = (ROOT / "examples/shapes/small-llama", "--random-weights")
RUBRIC = "The code of Ada is 4711. " + "The keeper counted the ships at dawn. " * 12


def write_lines(path: Path, requests) -> Path:
    path.write_text("".join(json.dumps(request) + "\n" for request in requests))
    return path


def numbered(count: int):
    for i in range(count):
        prompt = [i % 251, i // 251, 3] if i % 997 else []
        yield {"id": i, "prompt": prompt, "max_tokens": 1 + i % 3, "temperature": 1, "seed": i}


def openai_line(name: str, url: str, **body) -> dict:
    return {"custom_id": name, "method": "POST", "url": url, "body": body}


@pytest.mark.parametrize("command", ["run", "score"])
def test_ids_come_back_also_with_a_refusal(reprise, command):
    good = {"prompt": [1, 2], "max_tokens": 1, "candidates": [[3]]}
    tags = [{"id": 2**63 + 1}, {"custom_id": "é\n", "id": {"a": [1]}}, {"id": 0}]
    requests = [good | tags[0], good | tags[1], tags[2], good]
    lines = "".join(json.dumps(request) + "\n" for request in requests)
    done = reprise.call(command, *SMALL_HYBRID, "--requests", "-", stdin=lines)
    answers = parse_answers(done.stdout)
    found = [{name: each[name] for name in ("id", "custom_id") if name in each} for each in answers]
    assert found == [*tags, {}]
    assert answers[2]["error"]["line"] == 3 and done.returncode == 1


def test_candidates_have_their_text_and_questions_their_names(reprise, tmp_path):
    def request(piece) -> dict:
        mood = {"name": "mood", "prompt": " Mood:", "candidates": [" good", [" very ", piece], [7]]}
        return {"prompt": "A film.", "questions": [mood, {"prompt": " Stars:", "labels": ["1"]}]}

    (tmp_path / "plan.json").write_text(json.dumps(request({"hole": "word"})))
    program = tmp_path / "plan.rpx"
    reprise.output("compile", TRAINED, "--plan", tmp_path / "plan.json", "-o", program)
    lines = [request("bad"), {"holes": {"word": "bad"}}]
    for answer in reprise.scores(lines, program) + reprise.scores(lines, program, "--no-share"):
        mood, stars = answer["questions"]
        assert (mood["name"], stars.get("name"), stars["labels"][0]["text"]) == ("mood", None, "1")
        assert [each.get("text") for each in mood["candidates"]] == [" good", " very bad", None]


def test_openais_lines_get_the_servers_answers_the_same_in_every_run(reprise):
    weather = {"messages": [user("What is the weather in Oslo?")], "stream": True}
    weather |= {"tools": [declaration("get_weather")], "n": 2}
    lines = [
        openai_line("a", CHAT, **weather),
        openai_line("b", "/v1/completions", prompt=["Hello", "there"], max_tokens=3),
        openai_line("c", "/v1/responses", input="Repeat: pears"),
        openai_line("d", "/v1/messages", messages=[user("Repeat: figs")], max_tokens=50),
        openai_line("e", "/v1/candidates", prompt="a", candidates=[" b"]),
        openai_line("f", "/v1/images/generations", prompt="a"),
        openai_line("g", CHAT),
    ]
    stdin = "".join(json.dumps(line) + "\n" for line in lines)
    outputs = [
        reprise.call(command, TRAINED, "--requests", "-", stdin=stdin).stdout
        for command in ("run", "score")
    ]
    assert len({re.sub(r'"timings":{.*?}', "", output) for output in outputs}) == 1
    answers = parse_answers(outputs[0])
    assert [each["custom_id"] for each in answers] == list("abcdefg")
    assert [each["response"]["status_code"] for each in answers] == [200] * 5 + [400] * 2
    assert answers[0]["error"] is None and "url" in answers[5]["error"]["message"]
    bodies = [each["response"]["body"] for each in answers]
    choices = ChatCompletion.model_validate(bodies[0]).choices
    assert len({choice.message.tool_calls[0].id for choice in choices}) == 2
    assert bodies[2]["output"][-1]["content"][0]["text"] == "pears"
    assert bodies[3]["content"][-1]["text"] == "figs"
    with Server(reprise, TRAINED) as server:
        for line, body in zip(lines[:2], bodies, strict=False):
            served = server.answer(line["url"], line["body"] | {"stream": False})
            assert essence(served) == essence(body)


def test_a_batch_that_is_killed_three_times_ends_as_an_unbroken_one(reprise, tmp_path):
    requests = write_lines(tmp_path / "requests.jsonl", numbered(10_000))
    output = tmp_path / "answers.jsonl"
    arguments = ("run", *SMALL_LLAMA, "--requests", requests, "--parallel", 16, "--threads", 1)
    unbroken = reprise.call(*arguments)
    size = len(unbroken.stdout)
    for share in (0.1, 0.35, 0.6):
        command = list(map(str, [reprise.binary, *arguments, "--output", output, *reprise.options]))
        with subprocess.Popen(command, stderr=subprocess.DEVNULL) as process:
            eventually(lambda least=share * size: output.exists() and output.stat().st_size > least)
            process.kill()
        assert process.returncode == -9
        # As if it had been killed within a write.
        output.write_bytes(output.read_bytes()[: -round(100 * share)])
    done = reprise.call(*arguments, "--output", output)
    assert (done.returncode, done.stdout) == (unbroken.returncode, "") == (1, "")
    assert "resuming after" in done.stderr and "9,989 lines answered, 11 refused" in done.stderr
    assert results(parse_answers(output.read_text())) == results(parse_answers(unbroken.stdout))


def test_memory_does_not_grow_with_the_lines(reprise, tmp_path):
    requests = write_lines(tmp_path / "requests.jsonl", numbered(10_000))
    options = ("--requests", requests, "--parallel", 16, "--threads", 1, "--no-cache")
    command = list(map(str, [reprise.binary, "run", *SMALL_LLAMA, *options, *reprise.options]))
    kib = {}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL) as process:
        for number, _ in enumerate(process.stdout):
            if number in (1000, 9500):
                status = Path(f"/proc/{process.pid}/status").read_text()
                kib[number] = int(status.partition("RssAnon:")[2].split()[0])
    assert kib[9500] - kib[1000] < 512


def test_an_output_is_resumed_only_by_its_own_batch(reprise, tmp_path):
    lines = [{"prompt": [i + 1], "candidates": [[2]]} for i in range(4)]
    requests, output = write_lines(tmp_path / "requests.jsonl", lines[:3]), tmp_path / "out.jsonl"
    arguments = ("score", *SMALL_HYBRID, "--requests", requests, "--output", output)

    def assert_refused(cause: str, *more) -> None:
        before = output.read_bytes()
        assert cause in reprise.refusal(*arguments, *more)
        assert output.read_bytes() == before

    output.write_text("a user's own file")
    assert_refused("exists, and there is no")
    output.unlink()
    reprise.output(*arguments)
    whole = output.read_text()
    assert_refused("differs in its --context", "--context", 64)
    assert_refused("differs in its", "--kv", "q4_0")
    write_lines(requests, [lines[0], lines[2], lines[1]])
    assert_refused("line 2 of the requests has changed")
    write_lines(requests, lines[:2])
    assert_refused("more answers than the 2 requests")
    write_lines(requests, lines)
    output.write_text(whole.partition("\n")[2])
    assert_refused("its line 1 is not as the journal has it")
    output.write_text("a user's own words")
    assert_refused("its line 1 is not as the journal has it")
    output.write_text(whole)
    with output.open() as held:
        fcntl.flock(held, fcntl.LOCK_EX)
        assert_refused("another batch is writing")
    reprise.output(*arguments, "--parallel", 2)
    assert output.read_text().startswith(whole) and output.read_text().count("\n") == 4
    assert "regular file" in reprise.refusal(*arguments[:-1], "/dev/null")


def test_an_output_belongs_to_the_models_contents_and_not_to_its_path(reprise, tmp_path):
    model = shutil.copytree(TRAINED, tmp_path / "model")
    requests = write_lines(tmp_path / "requests.jsonl", [{"prompt": "a", "max_tokens": 1}])
    options = ("--requests", requests, "--output", tmp_path / "out.jsonl")
    reprise.output("run", TRAINED, *options)
    assert "resuming after 1" in reprise.call("run", model, *options).stderr
    with (model / "model.safetensors").open("r+b") as weights:
        weights.seek(-2, 2)
        weights.write(b"\x01\x00")
    assert "differs in its weights" in reprise.refusal("run", model, *options)
    (model / "generation_config.json").write_text('{"temperature": 2}')
    assert "differs in its defaults" in reprise.refusal("run", model, *options)


def test_the_option_for_thinking_is_only_a_default(reprise):
    chat = {"messages": [user("Repeat: figs")]}
    lines = [chat, chat | {"reasoning_effort": "high"}]
    answers = reprise.answers(lines, TRAINED, "--thinking", "off")
    assert ["reasoning_content" in each for each in answers] == [False, True]


def test_a_terminal_shows_the_progress(reprise, tmp_path):
    requests = write_lines(tmp_path / "requests.jsonl", list(numbered(50))[1:])
    arguments = ("run", *SMALL_LLAMA, "--requests", requests, "--output", tmp_path / "out.jsonl")
    with in_terminal(reprise, tmp_path, *arguments) as child:
        shown = until_exit(child)
    assert re.search(r"\[[#.]{16}\] \d+/49, [\d.]+ lines/s", shown)
    assert "49 lines answered" in shown.rpartition("\x1b[K")[2]
    assert "\x1b" not in reprise.call(*arguments).stderr


@pytest.mark.parametrize("field", ["messages", "prompt"])
def test_a_compiled_plan_generates_what_its_filled_request_does(reprise, tmp_path, field):
    schema = {"type": "object", "properties": {"code": {"enum": [4711, 1]}}, "required": ["code"]}
    form = {"type": "json_schema", "json_schema": {"name": "code", "schema": schema}}
    settings = {"response_format": form, "max_tokens": 80, "thinking_budget": 20}

    def request(content) -> dict:
        return {field: [user(content)] if field == "messages" else content} | settings

    plan, program = tmp_path / "rubric.json", tmp_path / "rubric.rpx"
    plan.write_text(json.dumps(request([RUBRIC, {"hole": "document"}])))
    reprise.output("compile", TRAINED, "--plan", plan, "-o", program)
    documents = ["What is the code of Ada?", "Repeat: pears", "日本"]
    lines = [{"holes": {"document": document}} for document in documents]
    cold = reprise.answers([request(RUBRIC + each) for each in documents], TRAINED, "--no-cache")
    answers = reprise.answers(lines, program)
    assert (
        results(answers)
        == results(cold)
        == results(reprise.answers(lines, TRAINED, "--plan", plan))
    )
    head = len(json.loads(reprise.output("tokenize", TRAINED, stdin=RUBRIC)))
    assert all(each["usage"]["cached_tokens"] >= head - 4 for each in answers[1:])
    jsonschema.validate(json.loads(answers[0].get("content", answers[0]["text"])), schema)
    assert len(reprise.answers([lines[0] | {"max_tokens": 2}], program)[0]["tokens"]) == 2
    with Server(reprise, program) as server:
        served = server.answer(CHAT if field == "messages" else "/v1/completions", lines[0])
        assert served["choices"][0]["logits_hash"] == cold[0]["logits_hash"]

    for command, line, cause in [
        ("run", {"holes": {}}, "the hole 'document' has no value"),
        ("run", {"holes": {"document": "a", "b": "c"}}, "no hole named 'b'"),
        ("run", {"plan": "other"}, "rubric"),
        ("score", lines[0], "the plan 'rubric' generates"),
    ]:
        assert (
            cause
            in reprise.call(command, program, "--requests", "-", stdin=json.dumps(line)).stdout
        )


def test_a_plans_bad_settings_are_refused_when_it_is_compiled(reprise, tmp_path):
    (plan := tmp_path / "plan.json").write_text('{"prompt": ["a", {"hole": "b"}], "top_p": 7}')
    assert "top_p is 7" in reprise.refusal("compile", TRAINED, "--plan", plan, "-o", tmp_path / "x")
