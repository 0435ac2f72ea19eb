"""The Python package, against the command."""

import json
import re
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from typing import Literal

import numpy as np
import pydantic
import pytest

from reprise import ContextExceeded, Error, InvalidRequest, Model
from tests.support.adapters import save_lora
from tests.support.command import ROOT, results
from tests.support.pictures import picture, png, question
from tests.support.server import TRAINED, eventually, user
from tests.trained.toolbox import declaration

DOCUMENT = "The code of Ada is 4711. " + "The keeper counted the ships at dawn. " * 20
ENDLESS = {"max_tokens": 4000, "ignore_eos": True}


def comparable(*answers) -> list[str]:
    fields = [dict(answer.to_dict()) for answer in answers]
    for each in fields:
        del each["timings"]
    return results(fields)


def test_eight_threads_get_the_bits_of_the_command(model, reprise):
    sampled = {"temperature": 1.5, "max_tokens": 12, "top_logprobs": 2}
    chats = [{"messages": [user(f"{DOCUMENT}Repeat: {i}")], "seed": i} | sampled for i in range(24)]
    trees = [
        {"prompt": f"{DOCUMENT}{i}", "candidates": [" a", " b c"], "hidden": True}
        for i in range(24)
    ]
    with ThreadPoolExecutor(8) as pool:
        answers, scores = pool.map(model.chat, chats), pool.map(model.score, trees)
    answers, scores = list(answers), list(scores)
    assert comparable(*answers) == results(reprise.answers(chats, TRAINED, "--no-cache"))
    assert comparable(*scores) == results(reprise.scores(trees, TRAINED, "--no-share"))
    assert comparable(*model.chat(iter(chats))) == comparable(*answers)
    assert comparable(*model.score(trees)) == comparable(*scores)
    assert answers[-1].usage.cached_tokens > 0 and scores[-1].usage.cached_tokens > 0
    assert scores[0].hidden.dtype == np.float32 and scores[0].hidden.shape == (256,)


def test_prompts_are_text_or_ids(model, reprise):
    answer = model.generate("Hello", max_tokens=4, temperature=0)
    expected = reprise.answers([{"prompt": "Hello", "max_tokens": 4, "temperature": 0}], TRAINED)
    assert comparable(answer) == results(expected) and answer.text == expected[0]["text"]
    assert "text" in answer and dict(answer.usage) == answer.to_dict()["usage"]
    ids = model.tokenize("Hello")
    assert model.detokenize(ids) == "Hello"
    assert model.generate(np.array(ids), max_tokens=4).tokens == answer.tokens
    assert [each.tokens for each in model.generate([ids, "Hello"], max_tokens=4)] == [
        answer.tokens
    ] * 2
    assert model.generate([]) == []


def test_streams(model):
    with model.chat("Repeat: café 日本語", stream=True) as stream:
        deltas = list(stream)
        assert stream.answer.content == "café 日本語"
    assert "".join(each.text for each in deltas if each.kind == "text") == "café 日本語"
    assert deltas[0].kind == "reasoning"
    streams = model.chat(["Repeat: figs", "Repeat: pears"], stream=True)
    assert [stream.answer.content for stream in streams] == ["figs", "pears"]
    with model.generate("a", stream=True, **ENDLESS) as stream:
        before = model.info.statistics.generated_tokens
    eventually(lambda: model.info.statistics.pending_requests == 0)
    assert model.info.statistics.generated_tokens - before < ENDLESS["max_tokens"]


def test_schemas_and_tools(model):
    class Fruit(pydantic.BaseModel):
        name: Literal["fig", "pear"]

    assert Fruit(**model.chat("Repeat: fig", schema=Fruit, max_tokens=200).json())
    answer = model.chat("What is the weather in Oslo?", tools=[declaration("get_weather")])
    assert json.loads(answer.tool_calls[0].function.arguments) == {"city": "Oslo"}


def test_images(reprise, seeing, tmp_path):
    (file := tmp_path / "a.png").write_bytes(png(0))
    request = {"messages": [question(png(0), "What?")], "max_tokens": 3}
    expected = results(reprise.answers([request], seeing))
    with Model(seeing, device="cpu") as model:
        for image in (file, png(0), picture(0, 96, 64)):
            assert comparable(model.chat("What?", images=[image], max_tokens=3)) == expected


def test_adapters(reprise, tmp_path):
    save_lora(TRAINED, tmp_path)
    requests = [{"prompt": "a", "max_tokens": 3} | more for more in ({"model": "own"}, {})]
    expected = results(reprise.answers(requests, TRAINED, "--lora-modules", f"own={tmp_path}"))
    with Model(TRAINED, device="cpu", lora_modules={"own": tmp_path}) as model:
        answers = [model.generate("a", max_tokens=3, adapter=name) for name in ("own", None)]
    assert comparable(*answers) == expected and expected[0] != expected[1]


def test_plans_score_and_generate(reprise):
    plans = [ROOT / f"examples/plans/{name}.json" for name in ("sentiment", "extract")]
    holes = [{"review": "A delight."}, {"review": "Dull."}]
    lines = [{"holes": each} for each in holes]
    with Model(TRAINED, device="cpu", plan=plans) as model:
        assert model.plans == {"sentiment": ["review"], "extract": ["review"]}
        scores = model.replay("sentiment", holes)
        answers = model.generate(lines, plan="extract")
    assert comparable(*scores) == results(reprise.scores(lines, TRAINED, "--plan", plans[0]))
    assert comparable(*answers) == results(reprise.answers(lines, TRAINED, "--plan", plans[1]))


def test_errors_are_typed_and_name_their_request(model):
    with pytest.raises(ContextExceeded):
        model.generate([1] * 10**6)
    with pytest.raises(InvalidRequest, match=r"request 1: .*top_p") as raised:
        model.generate([{"prompt": "a"}, {"prompt": "a", "top_p": 7}], max_tokens=1)
    assert raised.value.index == 1
    good, bad = model.generate(["a", ""], max_tokens=1, return_errors=True)
    assert good.tokens and isinstance(bad, InvalidRequest)
    with pytest.raises(InvalidRequest, match=r"max_new_tokens.*did you mean max_tokens"):
        model.chat("a", max_new_tokens=3)
    with pytest.raises(InvalidRequest, match="paralel"):
        Model(TRAINED, paralel=2)
    with Model(TRAINED, device="cpu") as closed:
        pass
    with pytest.raises(Error, match="closed"):
        closed.generate("a")


def test_progress_is_shown_if_it_is_wanted(model, capsys):
    model.generate(["a", "b"], max_tokens=1)
    assert capsys.readouterr().err == ""
    model.generate(["a", "b"], max_tokens=1, progress=True)
    assert "2/2" in capsys.readouterr().err


def test_control_c_stops_a_batch_while_other_threads_run():
    program = f"""
import signal, threading, time, reprise
signal.signal(signal.SIGINT, signal.default_int_handler)  # A background job inherits SIG_IGN.
model = reprise.Model({str(TRAINED)!r}, device="cpu", threads=1)
def watch():
    while model.info.statistics.generated_tokens == 0:
        time.sleep(0.01)
    print("working", flush=True)
threading.Thread(target=watch).start()
try:
    model.generate(["a"] * 100_000, **{ENDLESS})
except KeyboardInterrupt:
    print(model.chat("Repeat: pears").content, model.info.statistics.pending_requests)
"""
    with subprocess.Popen([sys.executable, "-c", program], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"working\n"
        process.send_signal(signal.SIGINT)
        assert (process.stdout.read(), process.wait()) == (b"pears 0\n", 0)


@pytest.mark.parametrize("page", ["README.md", "docs/python.md"])
def test_the_examples_of_the_manual_run(smollm, monkeypatch, page):
    monkeypatch.chdir(ROOT)
    blocks = re.findall(r"```python\n(.*?)```", (ROOT / page).read_text(), re.DOTALL)
    assert blocks
    exec("\n".join(blocks), {})
