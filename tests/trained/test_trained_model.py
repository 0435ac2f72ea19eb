"""The trained model has the skills that other tests rely on."""

import pytest

from tests.trained.conversations import SKILLS
from tests.trained.measure import agreement, examples, mistakes
from tests.trained.text import MODEL
from tests.trained.toolbox import declaration


def test_the_folder_is_small():
    assert sum(file.stat().st_size for file in MODEL.iterdir()) <= 12_000_000


@pytest.mark.parametrize("skill", SKILLS)
def test_a_skill(anywhere, skill):
    assert mistakes(anywhere, MODEL, examples(skill, 12)) == []


def test_a_round_of_tool_use_through_the_template(anywhere):
    arguments = {"room": "kitchen", "degrees": 21.5, "eco": True}
    call = {"type": "function", "function": {"name": "set_heating", "arguments": arguments}}
    messages = [
        {"role": "user", "content": "Heat the kitchen to 21.5 degrees with eco on."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "content": "warm by 7"},
    ]
    tools = [declaration("get_weather"), declaration("set_heating")]
    unthinking = {"chat_template_kwargs": {"enable_thinking": False}}
    requests = [{"messages": messages[:1]}, {"messages": messages} | unthinking]
    common = {"tools": tools, "max_tokens": 100}
    calling, reporting = anywhere.answers([request | common for request in requests], MODEL)
    assert calling["text"] == (
        "I should call set_heating.\n</think>\n\n"
        "<tool_call>\n<function=set_heating>\n"
        "<parameter=room>\nkitchen\n</parameter>\n"
        "<parameter=degrees>\n21.5\n</parameter>\n"
        "<parameter=eco>\nTrue\n</parameter>\n"
        "</function>\n</tool_call>"
    )
    assert reporting["text"] == "The tool says: warm by 7"


@pytest.mark.parametrize("roles", [("user", "system"), ("developer", "user"), ("system",)])
def test_the_template_refuses_what_qwens_refuses(roles):
    from jinja2 import TemplateError
    from transformers import AutoTokenizer

    messages = [{"role": role, "content": "Hello"} for role in roles]
    with pytest.raises(TemplateError):
        AutoTokenizer.from_pretrained(MODEL).apply_chat_template(messages)


def test_the_drafter_agrees_with_the_trunk():
    assert agreement(MODEL, examples("copy", 3) + examples("call", 3)) > 0.9
