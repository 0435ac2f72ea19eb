"""The chat in a terminal, and single messages in pipes."""

import re
from contextlib import contextmanager

import pexpect
import pytest

from tests.support.pictures import png
from tests.support.puppet import save_puppet
from tests.support.server import TRAINED, eventually
from tests.support.terminal import in_terminal, until_exit

UP, LEFT, CONTROL_C, CONTROL_D = "\x1b[A", "\x1b[D", "\x03", "\x04"
PROMPT = "\x1b[?2004h"
FAINT = r"\x1b\[2m(.*?)\x1b\[0m"


class Chat:
    def __init__(self, child: pexpect.spawn) -> None:
        self.child = child
        self.await_prompt()

    def await_prompt(self) -> str:
        self.child.expect_exact(PROMPT)
        shown = self.child.before
        self.child.expect_exact("> ")
        eventually(lambda: not self.child.getecho())
        return shown

    def type(self, keys: str) -> str:
        self.child.send(keys)
        return self.await_prompt().replace("\r\n", "\n")

    def say(self, keys: str) -> dict:
        """An answer's parts. Each entry here fits a line of the terminal, unless it is pasted."""
        shown = self.type(keys + "\r")
        counts = re.search(r"read ([\d,]+) tokens \(([\d,]+) cached\).* wrote (\d+)", shown)
        assert counts, shown
        read, cached, wrote = (int(count.replace(",", "")) for count in counts.groups())
        plain = re.sub(FAINT, "", shown, flags=re.DOTALL)
        faint = "".join(re.findall(FAINT, shown, re.DOTALL))
        text = plain.partition("\n")[2].rpartition("\nreprise")[0].strip()
        return {"text": text, "faint": faint, "read": read, "cached": cached, "wrote": wrote}


@pytest.fixture
def start(reprise, tmp_path):
    @contextmanager
    def started(model=TRAINED, *options):
        with in_terminal(reprise, tmp_path, "run", model, "--temperature", 0, *options) as child:
            yield Chat(child)
            child.send(CONTROL_D)
            until_exit(child)

    return started


def test_lines_are_edited_and_recalled_also_in_a_later_run(start, tmp_path):
    with start() as chat:
        assert chat.say(f"Repeat: caé 日本{LEFT * 4}f")["text"] == "café 日本"
        assert chat.say(f"{UP}語")["text"] == "café 日本語"
    assert (tmp_path / "reprise/history").stat().st_mode & 0o077 == 0
    with start() as chat:
        assert chat.say(UP * 2)["text"] == "café 日本"


@pytest.mark.parametrize("ending", ["\r", "\n", "\r\n"])
def test_pasted_lines_are_one_turn(start, reprise, ending):
    lines = ["The code of Ada is 4711.", "", "/exit", "What is the code of Ada?"]
    request = {"messages": [{"role": "user", "content": "\n".join(lines)}], "max_tokens": 0}
    (expected,) = reprise.answers([request], TRAINED)
    with start() as chat:
        answer = chat.say(f"\x1b[200~{ending.join(lines)}\x1b[201~")
    assert answer["read"] == expected["usage"]["prompt_tokens"]


def test_thinking_stands_apart_and_goes_back_as_reasoning(start, tmp_path):
    template = tmp_path / "keeps_reasoning.jinja"
    template.write_text(
        "{% for m in messages %}<|im_start|>{{ m.role }}\n{% if m.role == 'assistant' %}"
        "<think>\n{{ m.reasoning_content | trim }}\n</think>\n\n{% endif %}"
        "{{ m.content }}<|im_end|>\n{% endfor %}"
        "{% if add_generation_prompt %}<|im_start|>assistant\n<think>\n{% endif %}"
    )
    with start(TRAINED, "--chat-template", template) as chat:
        first = chat.say("Repeat: green apples")
        second = chat.say("Repeat: pears")
    assert first["text"] == "green apples"
    assert first["faint"] == "Thinking\n│ I will repeat the text."
    assert second["cached"] >= first["read"] + first["wrote"] - 1


def test_commands(start):
    question = "What is the code of Ada?"
    with start(TRAINED, "--system", "Be brief.") as chat:
        assert "/retry" in chat.type("/help\r")
        assert "no message" in chat.type("/retry\r")
        assert "there is no command /rety" in chat.type("/rety\r")
        assert "reads no images" in chat.type("/image a.png\r")
        first = chat.say("The code of Ada is 4711.")
        answer = chat.say(question)
        assert answer["text"] == "The code of Ada is 4711." and answer["faint"]
        assert chat.say("/retry") == answer | {"cached": answer["read"] - 1}
        assert "Thinking is off" in chat.type("/think\r")
        assert chat.say("/retry")["faint"] == ""
        assert "Thinking is on" in chat.type("/think on\r")
        chat.type("/clear\r")
        assert chat.say(question)["text"].endswith("unknown.")
        chat.type("/clear\r")
        assert chat.say("The code of Ada is 4711.")["read"] == first["read"]
        assert chat.say("/usr/bin is a folder")["text"]


def test_exit(reprise, tmp_path):
    with in_terminal(reprise, tmp_path, "run", TRAINED) as child:
        Chat(child).child.send("/exit\r")
        assert "\x1b[?2004l" in until_exit(child)


def test_control_c_stops_the_answer_or_the_line_and_never_the_chat(start):
    with start() as chat:
        chat.child.send("Repeat: never sent")
        chat.child.expect("sent")
        chat.type(CONTROL_C)
        assert chat.say("Repeat: pears")["text"] == "pears"
        # The model never ends this one.
        chat.child.send("Repeat: ha ha ha ha ha ha\r")
        chat.child.expect("(ha ){12}")
        assert "stopped" in chat.type(CONTROL_C)
        chat.type("/clear\r")
        assert chat.say("Repeat: plums")["text"] == "plums"


def test_a_picture_goes_with_the_next_message(start, seeing, tmp_path):
    file = tmp_path / "my picture.png"
    file.write_bytes(png(0))
    with start(seeing, "--max-tokens", 2) as chat:
        assert "No such file" in chat.type("/image /absent.png\r")
        without = chat.say("Hello")["read"]
        for spelling in (file, f"'{file}'"):
            chat.type("/clear\r")
            assert "next message" in chat.type(f"/image {spelling}\r")
            assert chat.say("Hello")["read"] == without + 2 + 6


def test_an_answer_cannot_steer_the_terminal(start, tmp_path):
    (model := tmp_path / "puppet").mkdir()
    save_puppet(model, ["a\x1b]0;title\x07b\u009b2Jé"], "json")
    with start(model) as chat:
        assert chat.say("0")["text"] == "a]0;titleb2Jé"


def test_reasoning_stays_out_of_a_pipe_unless_it_is_asked_for(reprise):
    arguments = ("run", TRAINED, "Repeat: green apples")
    released = "I will repeat the text.\n</think>\n\ngreen apples\n"
    assert reprise.output(*arguments) == "green apples\n"
    assert reprise.output(*arguments, "--show-thinking") == released
    assert reprise.output(*arguments, "--show-thinking", "--thinking", "off") == "green apples\n"
    assert reprise.output("run", TRAINED, "--prompt", arguments[2], stdin="unread") == released
    assert reprise.output("run", TRAINED, stdin=f"{arguments[2]}\n/exit\n").startswith(released)
    assert reprise.output("run", TRAINED, stdin="/exit\n").endswith("I have noted that.\n")


def test_a_message_takes_in_what_is_piped(reprise):
    piped = "\ufeffThe code of Ada is 4711.\r\n"
    answer = reprise.output("run", TRAINED, "What is the code of Ada?", stdin=piped)
    assert answer == "The code of Ada is 4711.\n"
    assert "UTF-16" in reprise.refusal("run", TRAINED, "Why?", stdin="a".encode("utf-16"))
    assert "the prompt is empty" in reprise.refusal("run", TRAINED, "")


def test_a_single_message_in_a_terminal_shows_its_thinking(reprise, tmp_path):
    with in_terminal(reprise, tmp_path, "run", TRAINED, "Repeat: green apples") as child:
        assert "I will repeat" in "".join(re.findall(FAINT, until_exit(child), re.DOTALL))


@pytest.mark.parametrize(
    ("typed", "meant"),
    [
        ("rnu", "run"),
        ("server", "serve"),
        ("sevre", "serve"),
        ("chat", "run"),
        ("org/name", "run org/name"),
    ],
)
def test_a_mistyped_command_gets_a_suggestion(reprise, typed, meant):
    assert f"did you mean 'reprise {meant}'?" in reprise.refusal(typed, TRAINED, status=2)
    assert "did you mean" not in reprise.refusal("frobnicate", status=2)


def test_help_opens_with_an_example_and_the_commands_own_options(reprise):
    listing = type(reprise)(reprise.binary)
    commands = re.findall(r"^  ([a-z]+)  ", listing.output("--help"), re.MULTILINE)
    assert len(commands) == 10
    for command in commands:
        page = listing.output(command, "--help")
        assert f"reprise {command} " in page.partition("For example:")[2].partition("\n\n")[0]
    page = listing.output("run", "--help")
    assert page.index("--system") < page.index("--seed") < page.index("--device")
