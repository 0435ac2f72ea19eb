"""Chat templates render as in transformers, byte for byte."""

import json
import os
import subprocess
from pathlib import Path

import pytest
from jinja2 import TemplateError
from transformers.utils.chat_template_utils import render_jinja_template

TOOLS = [
    {
        "type": "function",
        "function": {
            "name": "weather",
            "description": 'Says "rain" <or> not & why: 雨',
            "parameters": {
                "type": "object",
                "properties": {
                    "zone": {"type": "string"},
                    "days": {"type": "integer", "max": 1e21},
                },
                "required": ["zone"],
            },
        },
    }
]
ARGUMENTS = {
    "zone": "Köln\n",
    "days": 2,
    "exact": True,
    "near": [1.5, None],
    "at": {"b": 1, "a": 2},
}
CALL = {"type": "function", "function": {"name": "weather", "arguments": ARGUMENTS}}


def say(role, content, **more):
    return {"role": role, "content": content} | more


SYSTEM = say("system", " Be brief.\n")
QUESTION = say("user", "Is it wet in Köln? 🌧\u3000")
CONVERSATIONS = {
    "one turn": [QUESTION],
    "system": [SYSTEM, QUESTION],
    "history": [SYSTEM, QUESTION, say("assistant", "Yes."), say("user", "")],
    "thinking": [
        QUESTION,
        say("assistant", "<think>\nOld.\n</think>\n\nYes."),
        say("user", "Sure?"),
        say("assistant", "Quite.", reasoning_content="\nNew.\n"),
    ],
    "one call": [QUESTION, say("assistant", "", tool_calls=[CALL]), say("tool", '{"wet": true}')],
    "two calls": [
        SYSTEM,
        QUESTION,
        say("assistant", "Looking.", reasoning_content="Hm.", tool_calls=[CALL, CALL]),
        say("tool", "wet"),
        say("tool", "dry"),
        say("assistant", "Both."),
    ],
    "late system": [QUESTION, SYSTEM],
}

SNIPPETS = [
    "{{ 7 // 2 }} {{ -7 % 3 }} {{ 7 / 2 }} {{ 2 ** 10 }} {{ 1e-5 }} {{ 10.0 }} {{ 'ab' * 2 ~ 1 }}",
    "{{ none }} {{ true }} {{ [1, 'a', none, (2,)] }} {{ {'k': 'it\\'s'} }}[{{ missing }}]",
    "{{ 'a' if 0 else 'b' }}{{ 'c' if 0 }} {{ 0 or 'x' }} {{ 1 and '' }} {{ 1 < 2 <= 2 }}",
    "{{ 'é雨x'[1] }} {{ 'é雨x'[::-1] }} {{ [1, 2, 3, 4][1:-1] }} {{ 'é雨' | length }}",
    "{{ ' a b '.strip() }}|{{ 'a,b,,c'.split(',') }}|{{ 'a  b'.split() }}|{{ 'xxa'.lstrip('x') }}",
    "{{ 'aXb'.replace('X', '-').upper() }} {{ 'ab'.startswith(('x', 'a')) }} {{ 'hi you'.title() }}",
    "{{ 'a b c'.rsplit(' ', 1) }} {{ '-'.join(['a', 'b']) }} {{ 'abc'.find('c') }} {{ '{}!'.format(1) }}",
    "{{ '%s is %d' % ('a', 2) }} {{ '%.2f' | format(0.5) }} {{ 2.567 | round(1) }} {{ '3' | int + 1 }}",
    "{% for x in 'abc' %}{{ loop.index }}{{ loop.revindex0 }}{{ loop.previtem }}{{ loop.last }}{% endfor %}",
    "{% for x in [1, 2, 3] if x != 2 %}{{ x }}/{{ loop.length }}{% endfor %}",
    "{% for x in [] %}a{% else %}b{% endfor %}{% for k, v in {'z': 1, 'a': 2}.items() %}{{ k }}{{ v }}{% endfor %}",
    "{% for x in range(9) %}{% if x == 1 %}{% continue %}{% elif x > 3 %}{% break %}{% endif %}{{ x }}{% endfor %}",
    "{% set x = 1 %}{% for i in [2] %}{% set x = i %}{% endfor %}{{ x }}",
    "{% set n = namespace(x=1) %}{% for i in [2] %}{% set n.x = n.x + i %}{% endfor %}{{ n.x }}",
    "{% set a, b = 1, 2 %}{% set block %} {{ a + b }} {% endset %}[{{ block | trim }}]",
    "{% macro m(a, b=2) %}{{ a }}{{ b }}{% if a %}{{ m(a - 1, b=a) }}{% endif %}{% endmacro %}{{ m(2) }}",
    "  {% if true %}\n  a\n  {% endif %}\n{#- note -#}  b  {{- ' c' -}}  \n{%+ if 1 %}d{% endif %}\n",
    "{% raw %}{{ x }}{% endraw %}{% filter upper %}a{% endfilter %}{% generation %}b{% endgeneration %}",
    "{{ tools | tojson }} {{ tools | tojson(indent=2) }} {{ {'b': 'é', 'a': 1} | tojson(ensure_ascii=true, sort_keys=true) }}",
    "{{ messages | selectattr('role', 'equalto', 'user') | map(attribute='content') | list }}",
    "{{ [3, 1, 3] | unique | sort(reverse=true) | join(',') }} {{ [1, 2] | reject('odd') | first }}",
    "{{ {'b': 1, 'a': 2} | dictsort }} {{ [1, 2] | sum }} {{ [1, 2] | max }} {{ 'ab' | reverse }}",
    "{{ x | default('d') }} {{ '' | default('e', true) }} {{ 'a\\nb' | indent(2) }} {{ '<a>' | e }}",
    "{{ x is defined }} {{ none is none }} {{ 'a' is iterable }} {{ {} is mapping }} {{ 1 is not string }}",
    "{{ 'a' in 'cat' }} {{ 'role' in messages[0] }} {{ messages[0].get('x', 5) }} {{ messages[9] }}",
    "{{ raise_exception('no way') }}",
    "{{ missing.field }}",
    "{{ 1 + 'a' }}",
    "{{ 1 / 0 }}",
    "{% if %}",
    "{% for x in messages %}",
    "{{ x | unheard_of }}",
    "{{ [].append(1) }}",
]


@pytest.fixture(scope="module")
def render(build):
    def run(source, messages, **options):
        request = json.dumps({"source": source, "messages": messages} | options)
        driver = build / "tests/bin/template_driver"
        done = subprocess.run(
            [driver], input=request.encode(), capture_output=True, check=True, timeout=60
        )
        return json.loads(done.stdout)

    return run


def assert_same(render, source, messages, tools=None, prompt=True, **kwargs):
    ours = render(source, messages, tools=tools, add_generation_prompt=prompt, kwargs=kwargs)
    try:
        (theirs,), _ = render_jinja_template(
            [messages], tools, chat_template=source, add_generation_prompt=prompt, **kwargs
        )
    except (TemplateError, TypeError, ZeroDivisionError):
        assert "error" in ours
        return None
    assert ours.get("text", ours) == theirs
    return ours


@pytest.mark.parametrize("source", SNIPPETS)
def test_the_language(render, source):
    assert_same(render, source, CONVERSATIONS["history"], TOOLS)


def published_templates():
    folder = os.environ.get("REPRISE_TEMPLATE_DIR")
    if folder is None:
        reason = "set REPRISE_TEMPLATE_DIR to a folder of .jinja files"
        return [pytest.param(None, marks=pytest.mark.skip(reason=reason))]
    return [pytest.param(path, id=path.stem) for path in sorted(Path(folder).glob("*.jinja"))]


def check_template(render, source):
    rendered = 0
    for messages in CONVERSATIONS.values():
        for tools in (None, TOOLS):
            for prompt in (False, True):
                for kwargs in ({}, {"enable_thinking": True}, {"enable_thinking": False}):
                    fixed = {"bos_token": "<s>", "date_string": "1 May 2020"}
                    chat = assert_same(render, source, messages, tools, prompt, **kwargs, **fixed)
                    if chat is not None:
                        check_layout(chat, messages)
                        rendered += 1
    assert rendered > 50


def check_layout(chat, messages):
    text = chat["text"].encode()
    edges = [*chat["message_starts"], chat["generation_prompt_start"], len(text)]
    assert len(edges) == len(messages) + 2
    assert edges == sorted(edges)
    for begin, end, index in chat["message_text"]:
        assert edges[index] <= begin < end <= edges[index + 1]
    question = messages.index(QUESTION)
    spans = [text[begin:end].decode() for begin, end, i in chat["message_text"] if i == question]
    assert "".join(spans).strip() == QUESTION["content"].strip()


@pytest.mark.parametrize("path", published_templates())
def test_published_templates(render, path):
    check_template(render, path.read_text())


def test_the_template_of_real_weights(render, smollm):
    check_template(
        render, json.loads((smollm / "tokenizer_config.json").read_text())["chat_template"]
    )


def test_where_messages_lie(render):
    source = (
        "S{% for m in messages %}<{{ m.role }}>{{ m.content | trim }}.{% endfor %}"
        "{{ tools[0].name }}{% if add_generation_prompt %}<go>{% endif %}"
    )
    messages = [say("user", " é "), say("assistant", "<user>")]
    assert render(source, messages, tools=[{"name": "f"}], add_generation_prompt=True) == {
        "text": "S<user>é.<assistant><user>.f<go>",
        "message_starts": [1, 10],
        "generation_prompt_start": 29,
        "message_text": [[7, 9, 0], [21, 27, 1]],
        "tool_text": [[28, 29, 0]],
    }


def test_arguments_may_be_a_json_string(render):
    source = "{{ messages[0].tool_calls[0].function.arguments | items | list }}"
    call = {"function": {"name": "f", "arguments": json.dumps(ARGUMENTS)}}
    assert render(source, [say("assistant", "", tool_calls=[call])])["text"] == str(
        list(ARGUMENTS.items())
    )


@pytest.mark.parametrize(
    "source",
    [
        "{% macro m() %}{{ m() }}{% endmacro %}{{ m() }}",
        "{% for a in range(99999) %}{% for b in range(99999) %}{% endfor %}{% endfor %}",
        "{% set n = namespace(s='x') %}{% for a in range(99) %}{% set n.s = n.s ~ n.s %}{% endfor %}",
        "{% set n = namespace(l=[]) %}{% for a in range(9999) %}{% set n.l = [n.l] %}{% endfor %}",
        "{{ 'x' * 10 ** 12 }}",
        "{{ " + "(" * 5000 + " }}",
        "{{ 1" + " | abs" * 50000 + " }}",
        "{% if 1 %}" * 5000,
    ],
    ids=lambda source: source[:50],
)
def test_runaway_templates_are_stopped(render, source):
    assert "error" in render(source, [QUESTION])
