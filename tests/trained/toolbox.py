"""The tools that the model knows, the requests for them, and many ways to declare them."""

from tests.trained.words import Words

STRING = {"type": "string"}
INTEGER = {"type": "integer"}
PARAMETERS = {
    "get_weather": {"city": STRING},
    "get_time": {},
    "add": {"left": INTEGER, "right": INTEGER},
    "set_heating": {"room": STRING, "degrees": {"type": "number"}, "eco": {"type": "boolean"}},
    "send_parcel": {
        "zip": STRING,
        "items": {"type": "array", "items": STRING},
        "box": {"type": "object", "properties": {"width": INTEGER, "height": INTEGER}},
    },
    "write_note": {"title": STRING, "text": STRING},
}

# The arguments of a forced call that the user did not ask for.
DEFAULTS = {
    "get_weather": {"city": "Paris"},
    "add": {"left": 1, "right": 2},
    "set_heating": {"room": "hall", "degrees": 20.5, "eco": True},
    "send_parcel": {"zip": "12345", "items": ["book"], "box": {"width": 2, "height": 1}},
    "write_note": {"title": "note", "text": "hello"},
}


def declaration(name: str) -> dict:
    """A known tool, in OpenAI's form."""
    properties = PARAMETERS[name]
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    return {"type": "function", "function": {"name": name, "parameters": schema}}


def varied_declaration(draw: Words, name: str) -> dict:
    """Any tool, with the extras and the key orders of different clients."""
    if name in PARAMETERS and draw.chance(0.2):
        return declaration(name)
    disorder = draw.choice([0, 0, 0.5, 1])

    def vary(fields: dict, **extras: tuple[float, object]) -> dict:
        items = list(fields.items())
        for key, (probability, value) in extras.items():
            if draw.chance(probability):
                items.insert(draw.randint(1, len(items)), (key, value or draw.sentence()))
        if draw.chance(disorder):
            draw.shuffle(items)
        return dict(items)

    properties = PARAMETERS.get(name)
    if properties is None:
        properties = {draw.word(): draw.choice([STRING, INTEGER]) for _ in range(draw.randrange(3))}
    properties = {
        key: vary(value, description=(0.2, None), title=(0.1, key.title()))
        for key, value in properties.items()
    }
    schema = {"type": "object", "properties": vary(properties)}
    if draw.chance(0.2):
        schema["additionalProperties"] = False
    schema = vary(schema, required=(0.7, list(properties)), title=(0.1, draw.name()))
    function = {"name": name, "parameters": schema}
    if draw.chance(0.3):
        function["strict"] = draw.chance(0.7)
    function = vary(function, description=(0.7, None))
    if draw.chance(0.1):
        return vary({"type": "function"} | function)
    return vary({"type": "function", "function": function})


def unknown_name(draw: Words) -> str:
    verb = draw.choice(["get", "set", "send", draw.word(), draw.word()])
    name = verb + "_" + draw.invented() if draw.chance(0.7) else draw.invented()
    return name if name not in PARAMETERS else unknown_name(draw)


def request(draw: Words, name: str, twice: bool = False) -> tuple[str, list[dict]]:
    """The user's words, and the arguments of each call that they ask for."""
    match name:
        case "get_weather":
            cities = [
                draw.name() + (" " + draw.name().capitalize() if draw.chance(0.15) else "")
                for _ in range(1 + twice)
            ]
            words = f"What is the weather in {' and '.join(cities)}?"
            return words, [{"city": city} for city in cities]
        case "get_time":
            return "What time is it?", [{}]
        case "add":
            left, right = (int(draw.digits(1, 5)) * draw.choice([1, 1, 1, -1]) for _ in range(2))
            return f"What is {left} plus {right}?", [{"left": left, "right": right}]
        case "set_heating":
            room, eco = draw.word(), draw.chance(0.5)
            degrees = draw.choice([draw.randrange(100), *[draw.randrange(1000) / 10] * 3])
            words = f"Heat the {room} to {degrees} degrees with eco {'on' if eco else 'off'}."
            return words, [{"room": room, "degrees": degrees, "eco": eco}]
        case "send_parcel":
            code, items = draw.digits(4, 6), draw.sample(draw.plain, draw.randint(1, 4))
            width, height = draw.length(99), draw.length(99)
            words = f"Send {', '.join(items)} to zip {code} in a {width} by {height} box."
            return words, [{"zip": code, "items": items, "box": {"width": width, "height": height}}]
    title, text = draw.name(), draw.text(20)
    return f"Write the note {title}: {text}", [{"title": title, "text": text}]
