"""lm-eval's model class, against the same model through the server."""

import json

import pytest
from lm_eval.api.instance import Instance

from reprise.evaluate import RepriseLM
from tests.support.server import TRAINED, Server
from tests.support.tasks import multiple_choice

DOCUMENT = "The keeper counted the ships at dawn. " * 20
ROWS = [
    {
        "question": f"{DOCUMENT}The code of Ada is {i * 7919}. The code of Ada is",
        "choices": [f"{i * 7919}.", "unknown.", "the", "e"],
    }
    for i in range(1, 7)
]


def evaluate(model: str, arguments: dict) -> str:
    return json.dumps(multiple_choice(ROWS, model, arguments))


@pytest.fixture(scope="module")
def ours() -> RepriseLM:
    return RepriseLM(str(TRAINED), device="cpu", batch_size=1)


def test_choices_score_as_through_the_server(reprise, monkeypatch):
    monkeypatch.setenv("HF_HUB_OFFLINE", "1")
    with Server(reprise, TRAINED) as server:
        served = evaluate("local-completions", {"base_url": server.url + "/v1/completions"})
    assert evaluate("reprise", {"pretrained": str(TRAINED), "device": "cpu"}) == served


def instance(*arguments) -> Instance:
    return Instance("generate_until", {}, arguments, 0)


def test_a_greedy_choice_is_known_as_one(ours):
    context = ours.apply_chat_template([{"role": "user", "content": "Repeat: pears"}]) + "I"
    requests = [instance(context, choice) for choice in (" will repeat", " will not")]
    assert [is_greedy for _, is_greedy in ours.loglikelihood(requests)] == [True, False]
    assert ours.generate_until([instance(context, {"until": [" text"]})]) == [" will repeat the"]


def test_a_whole_text_scores_as_a_choice_after_nothing(ours):
    ((expected, _),) = ours.loglikelihood([instance("", DOCUMENT)])
    assert ours.loglikelihood_rolling([instance(DOCUMENT)]) == [expected]
