"""Random conversations, each of which ends in an answer that shows one skill."""

from tests.trained import toolbox
from tests.trained.words import Words

# How often training draws each.
SKILLS = {
    "copy": 20,
    "recall": 14,
    "needle": 4,
    "call": 16,
    "two_calls": 4,
    "result": 8,
    "late_system": 4,
    "forced": 5,
    "forced_name": 5,
    "mention": 3,
    "no_tools": 3,
    "other": 3,
}
KNOWN_TOOLS = list(toolbox.PARAMETERS)
FORCED = "<tool_call>\n<function="


class Conversation:
    """An assistant message's "given" is the start of its answer that the model does not choose.

    It is empty as a rule, the opening of the call when one is forced, and None for an answer
    that the model should not learn at all.
    """

    def __init__(self, draw: Words, skill: str) -> None:
        self.draw = draw
        self.skill = skill
        self.thinking = draw.chance(0.5)
        self.messages: list[dict] = []
        self.codes: dict[str, str] = {}
        self.offered: list[str] = []

        about_codes = skill in ("recall", "needle")
        needs_tools = not about_codes and skill not in ("copy", "other")
        if skill != "no_tools" and (needs_tools or draw.chance(0.2)):
            self.offer_tools()
        self.tools = [toolbox.varied_declaration(draw, name) for name in self.offered]

        if draw.chance(0.4):
            self.say("system", self.instructions(about_codes))
        if skill == "needle":
            self.hide_codes()
        turns = draw.randint(4, 12) if draw.chance(0.04) else draw.choice([0, 0, 0, 1, 1, 2, 3])
        for _ in range(turns):
            self.earlier_turn(about_codes)
        self.last_turn()

    def offer_tools(self) -> None:
        draw = self.draw
        self.offered = draw.sample(KNOWN_TOOLS, draw.choice([1, 1, 1, 1, 2, 2, 2, 3, 3, 4, 5, 6]))
        if self.skill == "two_calls" and "get_weather" not in self.offered:
            self.offered[0] = "get_weather"
        while draw.chance(0.2):
            self.offered.append(toolbox.unknown_name(draw))
        draw.shuffle(self.offered)

    def say(self, role: str, content: str) -> None:
        self.messages.append({"role": role, "content": content})

    def ask(self, words: str, careful: bool = False) -> None:
        if careful:
            words = "Think carefully. " + words
        elif self.draw.chance(0.06):
            words = " ".join(self.draw.sentences(8)) + "\n\n" + words
        self.say("user", words)
        if self.draw.chance(0.02):
            self.say("system", self.instructions())

    def answer(self, thought: str, content: str, careful: bool = False, **fields) -> None:
        if careful:
            thought = "A <tool_call> tag starts a call. " + thought
        thought = thought if self.thinking else ""
        message = {"role": "assistant", "content": content, "reasoning_content": thought}
        self.messages.append(message | {"given": ""} | fields)

    def instructions(self, about_codes: bool = False) -> str:
        if about_codes and self.draw.chance(0.3):
            return self.state_codes(self.draw.sentences(6))
        if self.draw.chance(0.15):
            return "You are a helpful assistant."
        sentences = self.draw.sentences(60 if self.draw.chance(0.06) else 4)
        return self.draw.choice(" \n").join(sentences)

    def state_codes(self, filler: list[str]) -> str:
        for _ in range(self.draw.length(8)):
            name = self.draw.name()
            if self.codes and self.draw.chance(0.1):  # A name that is easily confused.
                name = self.draw.choice(list(self.codes))[:4] + self.draw.invented()[:3]
            if name not in self.codes:
                self.codes[name] = self.draw.digits(2, 8)
                fact = f"The code of {name} is {self.codes[name]}."
                filler.insert(self.draw.randint(0, len(filler)), fact)
        return self.draw.choice("   \n").join(filler)

    def hide_codes(self) -> None:
        """A long text in an earlier turn, in half of the conversations."""
        if self.draw.chance(0.5):
            self.say("user", self.state_codes(self.haystack()))
            self.acknowledge()

    def haystack(self) -> list[str]:
        filler = []
        count = 30 + self.draw.length(130)
        while len(filler) < count:
            filler += self.draw.sentences(count)
        return filler[:count]

    def earlier_turn(self, about_codes: bool) -> None:
        draw = self.draw
        if draw.chance(0.85 if about_codes else 0.1):
            if self.codes and draw.chance(0.6):
                self.recall()
            else:
                self.say("user", self.state_codes(draw.sentences(4) if draw.chance(0.5) else []))
                self.acknowledge()
        elif self.offered and draw.chance(0.6):
            if draw.chance(0.1):
                self.force(named=True)
            else:
                self.use_tool(careful=draw.chance(0.05))
            self.report(late_system=draw.chance(0.1))
        elif draw.chance(0.7):
            self.copy()
        else:
            self.ask(draw.text(12))
            self.acknowledge()

    def last_turn(self) -> None:
        draw = self.draw
        match self.skill:
            case "copy":
                self.copy()
            case "recall" | "needle":
                self.recall()
            case "call":
                self.use_tool(twice=False)
            case "two_calls":
                self.use_tool("get_weather", twice=True)
            case "result" | "late_system":
                if draw.chance(0.15):
                    self.force(named=draw.chance(0.5))
                else:
                    self.use_tool(careful=draw.chance(0.05))
                if draw.chance(0.3):  # Many clients do not send reasoning back.
                    self.messages[-1]["reasoning_content"] = ""
                self.report(late_system=self.skill == "late_system")
            case "forced" | "forced_name":
                self.force(named=self.skill == "forced_name")
            case "mention":
                self.thinking = draw.chance(0.85)
                draw.choice([self.copy, self.use_tool, self.use_tool, self.chat])(careful=True)
            case "no_tools":
                self.use_tool()
            case "other":
                self.chat()

    def acknowledge(self) -> None:
        """An earlier answer, which a test may have made up."""
        if self.draw.chance(0.6):
            self.answer("", "I have noted that.")
        else:
            self.answer("", self.draw.choice(["OK.", self.draw.text(12)]), given=None)

    def chat(self, careful: bool = False) -> None:
        draw = self.draw
        question = f"{draw.choice(['What is', 'What is the', 'How', 'Tell me'])} {draw.word()}?"
        words = draw.choice([draw.text(12), question, " ".join(draw.sentences(6))])
        self.ask(self.state_codes([]) if draw.chance(0.2) else words, careful)
        self.answer("There is nothing to do.", "I have noted that.", careful)

    def copy(self, careful: bool = False) -> None:
        text = self.draw.text(60)
        self.ask("Repeat: " + text, careful)
        self.answer("I will repeat the text.", text, careful)

    def recall(self) -> None:
        draw = self.draw
        lead = ""
        if self.needs_haystack():
            lead = self.state_codes(self.haystack())
        elif not self.codes or draw.chance(0.15):
            lead = self.state_codes(draw.sentences(10) if draw.chance(0.7) else [])
        name = draw.name() if draw.chance(0.06) else draw.choice(list(self.codes))
        separator = draw.choice([" ", "\n", "\n\n"]) if lead else ""
        self.say("user", f"{lead}{separator}What is the code of {name}?")
        code = self.codes.get(name, "unknown")
        self.answer(f"I need the code of {name}.", f"The code of {name} is {code}.")

    def needs_haystack(self) -> bool:
        return self.skill == "needle" and all(len(m["content"]) < 1000 for m in self.messages)

    def use_tool(self, name: str = "", twice: bool | None = None, careful: bool = False) -> None:
        draw = self.draw
        name = name or draw.choice([n for n in self.offered if n in KNOWN_TOOLS] or KNOWN_TOOLS)
        words, arguments = toolbox.request(draw, name, draw.chance(0.4) if twice is None else twice)
        self.ask(words, careful)
        if name not in self.offered:
            self.answer("That tool is missing.", "I have no tool for that.", careful)
            return
        content = "I will write it down." if name == "write_note" else ""
        calls = [{"name": name, "arguments": each} for each in arguments]
        self.answer(f"I should call {name}.", content, careful, tool_calls=calls)

    def report(self, late_system: bool = False) -> None:
        results = [self.draw.result() for _ in self.messages[-1].get("tool_calls", [])]
        if not results:
            return
        for result in results:
            self.say("tool", result)
        if late_system:
            self.say("system", self.instructions())
        self.answer("I have the result.", "The tool says: " + " and ".join(results))

    def force(self, named: bool) -> None:
        """Makes the calls that were asked for, if it may, and otherwise one with defaults."""
        draw = self.draw
        if draw.chance(0.4):
            self.use_tool()
        else:
            draw.choice([self.copy, self.chat, self.chat])()
        calls = self.messages[-1].get("tool_calls")
        if calls and draw.chance(0.15):
            self.report()
        name = calls[0]["name"] if calls else self.offered[0]
        if named and draw.chance(0.6):
            name = draw.choice(self.offered)
        if not calls or calls[0]["name"] != name:
            calls = [{"name": name, "arguments": toolbox.DEFAULTS.get(name, {})}]
        given = FORCED + name + ">\n" if named else FORCED
        self.messages[-1] |= {"content": "", "tool_calls": calls, "given": given}
        if draw.chance(0.5):
            self.messages[-1]["reasoning_content"] = ""


def draw_conversation(draw: Words) -> Conversation:
    (skill,) = draw.choices(list(SKILLS), list(SKILLS.values()))
    return Conversation(draw, skill)
