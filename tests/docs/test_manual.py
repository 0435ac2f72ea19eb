"""The commands, the links and the table of cards in the README and the users' pages."""

import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

from tests.support.adapters import save_lora
from tests.support.command import ROOT, Reprise
from tests.support.gguf_files import Conversion
from tests.support.pictures import png
from tests.support.retrieval import save_embedder, save_reranker
from tests.support.server import TRAINED, Server

PAGES = [ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md"))]
FOR_DEVELOPERS = {"architecture", "compiler", "development", "plans", "runtime"}
# Commands that install, or that need other programs, and what runs them.
ELSEWHERE = {
    "scripts/quickstart.sh": "scripts/slow-checks.sh",
    "scripts/package.sh": "scripts/slow-checks.sh",
    "pip install": "scripts/check-wheel.sh",
    "scripts/test.sh": ".ci/run",
    "cmake": "tests/models/library/test_installed.py",
    "--kv-events": "tests/support/router.py",
    "vllm-router": "tests/support/router.py",
    "claude": "tests/tools/agents/test_agents.py",
    "aider": "tests/docs/test_recipes.py",
}
# A server must start, and is then stopped.
SHIM = """#!/bin/bash
[ "$1" = serve ] || exec {binary} "$@"
exec 3< <(exec {binary} "$@" --port 0)
read -r url <&3 && kill $! && wait $!
"""


def commands() -> list:
    not_run = (ROOT / "docs/development.md").read_text().partition("Nothing runs these:")[2]
    starts = tuple(re.findall("`(.*?)`", not_run.partition("\n## ")[0]))
    found = []
    for page in PAGES:
        blocks = re.findall(r"```sh\n(.*?)```", page.read_text(), re.DOTALL)
        for block in blocks + re.findall(r"^\$ (.*\n)", page.read_text(), re.MULTILINE):
            script = "".join(line for line in block.splitlines(True) if not line.startswith(starts))
            if script and page.stem not in FOR_DEVELOPERS:
                found.append(pytest.param(script, id=f"{page.stem}: {script[:50].strip()}"))
    return found


@pytest.fixture(scope="module")
def files(tmp_path_factory, build, wide) -> Path:
    """What the placeholders stand for."""
    folder = tmp_path_factory.mktemp("files")
    (shim := folder / "build/bin/reprise").parent.mkdir(parents=True)
    shim.write_text(SHIM.format(binary=build / "bin/reprise"))
    shim.chmod(0o755)
    for name in ("examples", "tests"):
        (folder / name).symlink_to(ROOT / name)
    Conversion(wide, lambda _: "Q4_K").write(folder / "model-Q4_K_M.gguf")
    (folder / "screenshot.png").write_bytes(png(0))
    shutil.copy(ROOT / "docs/exactness.md", folder / "FILE")
    for name in ("sql", "legal"):
        save_lora(TRAINED, folder / "adapters" / name)
    return folder


@pytest.mark.parametrize("script", commands())
def test_a_command_runs(script, files, build, reprise, seeing, tmp_path, request):
    if words := next((words for words in ELSEWHERE if words in script), None):
        assert words in (ROOT / ELSEWHERE[words]).read_text()
        return
    if "granite" in script and "REPRISE_LARGE_TESTS" not in os.environ:
        pytest.skip("it needs REPRISE_LARGE_TESTS")
    if "SmolLM2" in script:
        request.getfixturevalue("smollm")
    for file in files.iterdir():
        (tmp_path / file.name).symlink_to(file)
    model = f"{seeing} --max-tokens 4" if "--image" in script else TRAINED
    script = re.sub(r"(?<= )MODEL\b", str(model), script)
    environment = os.environ | {
        "PATH": f"{files}/build/bin:{Path(sys.executable).parent}:{os.environ['PATH']}",
        "PYTHONPATH": str(ROOT / "python"),
        "REPRISE_LIBRARY": str(build / "lib/libreprise.so"),
        "HF_DATASETS_CACHE": str(tmp_path / "datasets"),
        "HF_DATASETS_OFFLINE": "1",
    }

    def run(lines: str) -> None:
        command = ["bash", "-eo", "pipefail", "-c", lines]
        done = subprocess.run(
            command, cwd=tmp_path, env=environment, input=b"", capture_output=True
        )
        assert done.returncode == 0, done.stderr.decode()

    if not script.startswith("curl"):
        return run(script)
    served = TRAINED
    if "/v1/embeddings" in script:
        served = save_embedder(tmp_path / "model")
    elif "/v1/rerank" in script:
        served = save_reranker(tmp_path / "model", "original")
    with Server(reprise, served) as server:
        run(script.replace("http://127.0.0.1:8000", f"--fail {server.url}"))


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.stem)
def test_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`.*?`", "", page.read_text(), flags=re.DOTALL)
    for path, heading in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if heading:
            titles = re.findall("^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert heading in [re.sub(r"[^\w -]", "", it).replace(" ", "-") for it in titles], path


def test_the_table_of_cards_is_what_inspect_plans(build):
    table = (ROOT / "docs/cards.md").read_text()
    rows = re.findall(r"^\| `(.*?)` \| `(.*?)` \|.*?\|(.*)\|$", table, re.MULTILINE)
    assert rows
    for shape, weights, cells in rows:
        for card, cell in zip((8, 12, 16, 24, 32, 80), cells.split("|"), strict=True):
            # Experts in host memory depend on this machine's.
            if "†" in cell:
                continue
            options = ("--random-weights", "--weights", weights, "--device-memory-mib", card * 1000)
            command = Reprise(build / "bin/reprise", "--json")
            report = json.loads(
                command.output("inspect", ROOT / "examples/shapes" / shape, *options)
            )
            context = report["memory"]["fit"].get("context", 0)
            assert cell.strip() == (f"{context:,}" if context >= 4096 else ""), (shape, card)
