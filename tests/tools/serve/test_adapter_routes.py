"""Choosing, listing, loading and unloading adapters while serving."""

from contextlib import closing

from tests.support.adapters import save_lora
from tests.support.server import CHAT, TRAINED, Server, cached, essence, events_in, user

LOAD, UNLOAD = "/v1/load_lora_adapter", "/v1/unload_lora_adapter"
BODY = {"messages": [user("Count the ships. " * 20)], "max_tokens": 4, "temperature": 0}


def names(server: Server) -> list[str]:
    return [entry["id"] for entry in server.answer("/v1/models")["data"]]


def test_the_routes_are_off_by_default(server):
    for path in (LOAD, UNLOAD):
        assert "--lora-dir" in server.refusal(path, {"lora_name": "a", "lora_path": "a"}, 403)


def test_adapters_come_and_go(reprise, cold, tmp_path):
    allowed = tmp_path / "allowed"
    for seed, folder in enumerate([allowed / "one", allowed / "two", tmp_path / "outside"]):
        save_lora(TRAINED, folder, seed)
    (allowed / "link").symlink_to(tmp_path / "outside")
    options = "--lora-dir", allowed, "--lora-memory-mib", 16
    with Server(reprise, TRAINED, *options, "--lora-modules", f"two={allowed / 'two'}") as server:
        own, _ = names(server)
        assert essence(server.answer(CHAT, BODY | {"model": own})) == essence(
            cold.answer(CHAT, BODY)
        )
        for path in ("../outside", str(tmp_path / "outside"), "link", "absent"):
            assert "in --lora-dir" in server.refusal(LOAD, {"lora_name": "a", "lora_path": path})

        server.answer(LOAD, {"lora_name": "a", "lora_path": str(allowed / "one")})
        assert names(server) == [own, "a", "two"]
        one, two = (server.answer(CHAT, BODY | {"model": name}) for name in ("a", "two"))
        assert (one["model"], cached(one), cached(two)) == ("a", 0, 0)
        assert essence(one) != essence(two)

        replacement = {"lora_name": "a", "lora_path": "two"}
        assert "loaded already" in server.refusal(LOAD, replacement)
        server.answer(LOAD, replacement | {"load_inplace": True})
        replaced = server.answer(CHAT, BODY | {"model": "a"})
        assert cached(replaced) > 0
        assert essence(replaced) == essence(two)

        # A request that has begun keeps its adapter, whatever is loaded in its place.
        long = BODY | {"model": "a", "max_tokens": 600, "ignore_eos": True}
        with closing(server.send(CHAT, long | {"stream": True})) as connection:
            events = events_in(connection.getresponse())
            chunks = [next(events)]
            server.answer(UNLOAD, {"lora_name": "a"})
            server.answer(LOAD, {"lora_name": "b", "lora_path": "one"})
            chunks += events
        expected = server.answer(CHAT, long | {"model": "two"})["choices"][0]["logits_hash"]
        assert chunks[-1]["choices"][0]["logits_hash"] == expected
        assert "nor a loaded adapter's" in server.refusal(CHAT, long)
        assert "no adapter named 'a'" in server.refusal(UNLOAD, {"lora_name": "a"}, 404)
