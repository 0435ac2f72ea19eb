"""The real Codex and Claude Code finish a tool loop, and every turn hits all that came before it.

Only the model is scripted. Each of its steps waits for words that reach the prompt only if the step
before has worked: a loaded tool's description, that tool's result, and a file's contents.
"""

import json
import sys
from contextlib import ExitStack
from importlib.util import find_spec
from itertools import pairwise
from pathlib import Path

import pytest

from tests.support.router import WITH_EVENTS, router_of
from tests.support.scripted_model import calling, save_scripted_model, saying
from tests.support.server import Server
from tests.tools.agents import vault_server
from tests.tools.agents.isolated import URL, run_isolated, why_unavailable
from tests.tools.fleet.mock_s3 import MockS3

TASK = "Where is the key, and what does note.txt say?"
NOTE = "Bring the lantern at dusk."
LAST_WORDS = "It is on shelf 47, and you need a lantern."
VAULT = {"command": sys.executable, "args": [vault_server.__file__]}


@pytest.fixture(autouse=True, scope="module")
def namespaces() -> None:
    if reason := why_unavailable():
        pytest.skip(f"the agents run only in a network namespace, and none can be made: {reason}")


@pytest.fixture
def home(tmp_path) -> Path:
    (tmp_path / "home/work").mkdir(parents=True)
    (tmp_path / "home/work/note.txt").write_text(NOTE + "\n")
    return tmp_path / "home"


def program_in(package: str, path: str) -> Path:
    return Path(find_spec(package).origin).parent / path


def turn_of(events: list[dict]) -> dict:
    """The counts and the hash in either API's stream."""
    if events[-1]["type"] == "response.completed":
        end = events[-1]["response"]
        prompt = end["usage"]["input_tokens"]
        cached = end["usage"]["input_tokens_details"]["cached_tokens"]
    else:
        end = events[-2]
        cached = end["usage"]["cache_read_input_tokens"]
        prompt = end["usage"]["input_tokens"] + cached
    written = end["usage"]["output_tokens"]
    return {"prompt": prompt, "cached": cached, "written": written, "hash": end["logits_hash"]}


def events_of(exchange: dict) -> list[dict]:
    assert exchange["status"] == 200, exchange["response"]
    lines = exchange["response"].split("\n")
    return [json.loads(line.removeprefix("data: ")) for line in lines if line.startswith("data: ")]


def finish_loop(reprise, home: Path, calls: list[str], command: list, environment: dict) -> list:
    """`calls` load the vault's tool, call it, and read the note. Returns the agent's requests."""
    cues = ["", vault_server.DESCRIPTION, "The key is on shelf 47.", NOTE]
    script = list(zip(cues, [*calls, saying("I know both.", LAST_WORDS)], strict=True))
    model = save_scripted_model(home.parent / "model", script)
    serve = [model, "--context", 32768, "--parallel", 1]
    run = run_isolated(reprise, serve, command, environment, home)
    assert (run["status"], run["stdout"].strip()) == (0, LAST_WORDS), run["stderr"] + run["log"]

    turns = [turn_of(events_of(exchange)) for exchange in run["exchanges"]]
    assert turns[0]["cached"] == 0
    for before, turn in pairwise(turns):
        # All but the answer's end token, which was never computed.
        assert turn["cached"] == before["prompt"] + before["written"] - 1, turns
    requests = [json.loads(exchange["request"]) for exchange in run["exchanges"]]
    with Server(reprise, *serve, "--no-cache") as cold:
        again = turn_of(cold.events(run["exchanges"][-1]["path"], requests[-1]))
    assert again == turns[-1] | {"cached": 0}
    return requests


def replay_in_a_fleet(reprise, home: Path, path: str, requests: list[dict], *options) -> None:
    """The first turn goes to the last of three replicas, and the others through their router."""
    serve = home.parent / "model", "--context", 32768, "--threads", 1, *WITH_EVENTS, *options
    with ExitStack() as stack:
        replicas = [stack.enter_context(Server(reprise, *serve)) for _ in range(3)]
        # This has each turn wait for its saves, as a tool's run would.
        handover = {"kv_transfer_params": {"do_remote_decode": True}}
        turns = [turn_of(replicas[-1].events(path, requests[0] | handover))]
        router = stack.enter_context(router_of(replicas))
        turns += [turn_of(router.events(path, request | handover)) for request in requests[1:]]
    for before, turn in pairwise(turns):
        assert turn["cached"] > before["prompt"] - 64, turns


# Codex defers tools only for the models whose names it knows.
@pytest.mark.parametrize(("name", "defers"), [("reprise", False), ("gpt-5.5", True)])
def test_codex(reprise, home, name, defers):
    (home / ".codex").mkdir()
    (home / ".codex/config.toml").write_text(f"""
        model = "{name}"
        model_provider = "reprise"
        model_context_window = 32768

        [model_providers.reprise]
        name = "Reprise"
        base_url = "{URL}/v1"
        wire_api = "responses"

        [mcp_servers.vault]
        command = {json.dumps(VAULT["command"])}
        args = {json.dumps(VAULT["args"])}
        required = true
    """)
    calls = [
        calling("tool_search", query="vault shelf"),
        calling("mcp__vault.find_shelf", thing="key"),
        calling("exec_command", cmd="cat note.txt"),
    ]
    command = [program_in("codex_cli_bin", "bin/codex"), "exec", "--skip-git-repo-check", TASK]
    requests = finish_loop(reprise, home, calls, command, {})
    assert len(requests) == 3 + defers
    assert any(item["type"] == "tool_search_output" for item in requests[-1]["input"]) == defers
    if not defers:
        replay_in_a_fleet(reprise, home, "/v1/responses", requests)


# For the older model it writes reminders and "Tool loaded." into the user's messages.
@pytest.mark.parametrize(
    ("name", "options"), [("reprise", []), ("claude-sonnet-4-5", ["--tools", "Read,ToolSearch"])]
)
def test_claude_code(reprise, home, monkeypatch, name, options):
    tool = "mcp__vault__find_shelf"
    calls = [
        calling("ToolSearch", query=f"select:{tool}"),
        calling(tool, thing="key"),
        calling("Read", file_path=str(home / "work/note.txt")),
    ]
    command = [program_in("claude_agent_sdk", "_bundled/claude"), "-p", TASK, *options]
    command += ["--mcp-config", json.dumps({"mcpServers": {"vault": VAULT}})]
    command += ["--allowedTools", tool]
    environment = {
        "ANTHROPIC_BASE_URL": URL,
        "ANTHROPIC_API_KEY": "any",
        "ANTHROPIC_MODEL": name,
        "ENABLE_TOOL_SEARCH": "true",
        "CLAUDE_CODE_TMPDIR": str(home),
    }
    requests = finish_loop(reprise, home, calls, command, environment)
    assert len(requests) == 4
    listed = [{each["name"]: each for each in request["tools"]} for request in requests]
    assert tool not in listed[0] and listed[1][tool]["defer_loading"]
    assert ("Tool loaded." in json.dumps(requests[1]["messages"])) == bool(options)
    if not options:
        with MockS3() as store:
            for variable, value in store.variables.items():
                monkeypatch.setenv(variable, value)
            shared = "--cache-remote", store.address, "--cache-restore", "always"
            replay_in_a_fleet(reprise, home, "/v1/messages", requests, *shared)
