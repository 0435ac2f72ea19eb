"""Many clients at once, some of them rude, under budgets that keep the cache evicting."""

import json
import random
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from itertools import pairwise

from tests.support.server import CHAT, TRAINED, Server, essence, events_in, user
from tests.trained.toolbox import declaration

CLIENTS = 32
ROUTES = (CHAT, "/v1/completions", "/v1/messages", "/v1/responses", "/v1/candidates", "/tokenize")
ODD_VALUES = (None, True, -1, 1e99, "", "x", [], [[]], [{}], {}, {"type": 1}, ["a", 2])


def requests() -> list[tuple[str, dict]]:
    system = " ".join(f"The code of box {i} is {i * 7919}." for i in range(12))
    declared = declaration("add")["function"]
    found = []
    for i in range(8):
        words = user([{"type": "text", "text": f"What is {i} plus {i * 37}?"}])
        chat = {"messages": [{"role": "system", "content": system}, words], "max_tokens": 24}
        sampled = {"temperature": 2, "seed": i, "n": 2, "frequency_penalty": i % 2}
        tool = {"name": "add", "input_schema": declared["parameters"]}
        found += [
            (CHAT, chat | {"tools": [declaration("add")], "tool_choice": ("auto", "none")[i % 2]}),
            (CHAT, chat | sampled),
            ("/v1/completions", {"prompt": [system[: 40 * i + 9], system], "max_tokens": 4}),
            ("/v1/messages", chat | {"tools": [tool], "tool_choice": {"type": "any"}}),
            ("/v1/responses", {"input": chat["messages"], "tools": [declared]}),
            ("/v1/candidates", {"prompt": system[20 * i :], "candidates": [" a", f" {i} b"]}),
        ]
    return found


def core(answer: dict) -> str:
    if "choices" in answer:
        return essence(answer)
    return json.dumps(answer.get("candidates") or answer["logits_hash"])


def spoiled(value, draw: random.Random):
    """With one value, at any depth, replaced."""
    if not isinstance(value, dict | list) or not value or draw.random() < 0.15:
        return draw.choice(ODD_VALUES)
    copy = value.copy()
    key = draw.choice(list(value) if isinstance(value, dict) else range(len(value)))
    copy[key] = spoiled(value[key], draw)
    return copy


def misbehave(server: Server, path: str, body: dict, draw: random.Random) -> None:
    match draw.randrange(4):
        case 0:
            endless = {"messages": [user("Hello")], "ignore_eos": True, "stream": True}
            with closing(server.send(CHAT, endless)) as connection:
                stream = events_in(connection.getresponse())
                for _ in range(draw.randrange(6)):
                    next(stream)
        case 1:
            server.send(path, body).close()
        case 2:
            with server.connect() as client, suppress(ConnectionError):
                start = draw.choice([b"", b"POST /tokenize HTTP/1.1\r\nContent-Length: 99\r\n\r\n"])
                client.sendall(start + draw.randbytes(draw.randrange(200)))
        case 3:
            body = spoiled(body | {"max_output_tokens": 4}, draw)
            status, answer = server.call(draw.choice([path, *ROUTES]), json.dumps(body).encode())
            assert status in (200, 400), answer


def test_every_answer_is_that_of_a_cold_server_and_memory_stays_flat(anywhere):
    cases = requests()
    with Server(anywhere, TRAINED, "--context", 512, "--no-cache", "--parallel", 1) as cold:
        expected = [core(cold.answer(*case)) for case in cases]

    budgets = ("--cache-device-mib", 8, "--cache-ram-mib", 8, "--step-rows", 96, "--parallel", 12)
    with Server(anywhere, TRAINED, "--context", 512, *budgets) as server:

        def client(seed: int) -> None:
            draw = random.Random(seed)
            for _ in range(4):
                index = draw.randrange(len(cases))
                path, body = cases[index]
                body = body | {"cache_salt": str(draw.randrange(4) + seed // CLIENTS * 4)}
                if seed % 2 == 1:
                    for _ in range(3):
                        misbehave(server, path, body, draw)
                assert core(server.answer(path, body)) == expected[index]

        sizes = []
        with ThreadPoolExecutor(CLIENTS) as pool:
            for first in range(0, 5 * CLIENTS, CLIENTS):
                list(pool.map(client, range(first, first + CLIENTS)))
                server.await_idle()
                sizes.append(server.resident_mib())
        print("resident MiB after each round:", sizes)
        # A leak adds to every round. A new peak of load adds a few MiB to one, whenever it comes.
        assert min(after - before for before, after in pairwise(sizes[1:])) < 0.75
        assert sizes[-1] - sizes[1] < 12
        assert server.metric("cached_tokens_total") > server.metric("prompt_tokens_total") / 10
        assert server.metric('cache_bytes{tier="ram"}') > 0
        assert server.metric(f'requests_total{{route="{CHAT}",status="499"}}') > 10
