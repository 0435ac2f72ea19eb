"""Two replicas without events or a store behind vllm-router, for clients that name sessions."""

import http.client
from contextlib import closing, suppress

from tests.support.router import router_of
from tests.support.server import (
    CHAT,
    TRAINED,
    Endpoint,
    Server,
    cached,
    essence,
    events_in,
    user,
)
from tests.trained.toolbox import declaration


class Conversation:
    def __init__(self, number: int) -> None:
        self.number = number
        self.header = {"X-Session-ID": f"conversation-{number}"}
        self.body = {"model": "any", "messages": [], "tools": [declaration("add")]}
        self.body["messages"].append(user(f"What is {number} plus 5?"))

    def turn(self, router: Endpoint) -> dict:
        return router.answer(CHAT, self.body, self.header)

    def extend(self, answer: dict) -> None:
        message = answer["choices"][0]["message"]
        self.body["messages"].append(message)
        if calls := message.get("tool_calls"):
            self.body["messages"].append(
                {"role": "tool", "tool_call_id": calls[0]["id"], "content": f"{self.number}"}
            )
        else:
            self.body["messages"].append(user(f"Repeat: number {self.number}"))


def test_conversations_stay_hit_and_outlive_their_replica(reprise):
    options = (TRAINED, "--threads", 1)
    with (
        Server(reprise, *options) as first,
        Server(reprise, *options) as second,
        Server(reprise, *options, "--no-cache") as lone,
        router_of([first, second], "consistent_hash") as router,
        # The router writes each body anew, so the cold run goes through one too.
        router_of([lone, lone], "consistent_hash") as cold,
    ):
        conversations = [Conversation(number) for number in range(24)]
        at_first = []
        for conversation in conversations:
            before = first.metric("generated_tokens_total")
            opening = conversation.turn(router)
            between = first.metric("generated_tokens_total")
            conversation.extend(opening)
            answer = conversation.turn(router)
            assert (between > before) == (first.metric("generated_tokens_total") > between)
            assert cached(answer) == opening["usage"]["total_tokens"] - 1
            assert essence(answer) == essence(conversation.turn(cold))
            conversation.extend(answer)
            at_first += [conversation] * (between > before)
        assert 0 < len(at_first) < len(conversations)

        cut = at_first[0]
        endless = cut.body | {"stream": True, "ignore_eos": True}
        with closing(router.send(CHAT, endless, cut.header)) as connection:
            stream = events_in(connection.getresponse())
            chunks = [next(stream) for _ in range(12)]
            first.process.kill()
            first.process.wait()
            with suppress(http.client.IncompleteRead, ValueError):
                chunks += stream
        assert not any(chunk["choices"][0]["finish_reason"] for chunk in chunks)
        retried = router.events(CHAT, endless | {"max_tokens": 40}, cut.header)
        deltas = [[chunk["choices"][0]["delta"] for chunk in it[:12]] for it in (chunks, retried)]
        assert deltas[0] == deltas[1]
        for conversation in conversations:
            assert essence(conversation.turn(router)) == essence(conversation.turn(cold))
