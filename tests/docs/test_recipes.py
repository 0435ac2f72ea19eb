"""The recipes of docs/agents.md, whose packages are too large for CI."""

import os
import re
import subprocess
import sys

import pytest

from tests.support.command import ROOT
from tests.support.server import TRAINED
from tests.tools.agents.isolated import run_isolated

RECIPES = {
    "aider --": ("aider-chat==0.86.*", "noted that"),
    "from agents": ("openai-agents==0.30.*", "sunny"),
    "from pydantic_ai": ("pydantic-ai-slim[openai]==2.84.*", "sunny"),
    "from langchain": ("langchain-openai==1.7.*", "mood="),
    "import instructor": ("instructor==1.18.*", "mood="),
}


@pytest.mark.skipif("REPRISE_LARGE_TESTS" not in os.environ, reason="it needs REPRISE_LARGE_TESTS")
@pytest.mark.parametrize("words", RECIPES)
def test_a_recipe_works(reprise, tmp_path, words):
    package, expected = RECIPES[words]
    blocks = re.findall(r"```(\w+)\n(.*?)```", (ROOT / "docs/agents.md").read_text(), re.DOTALL)
    ((language, recipe),) = [block for block in blocks if words in block[1]]
    subprocess.run([sys.executable, "-m", "venv", tmp_path / "venv"], check=True)
    subprocess.run(
        [tmp_path / "venv/bin/pip", "install", "-q", "--no-compile", package], check=True
    )
    if language == "sh":
        recipe = recipe.strip() + " --message Hello --no-git --no-analytics --no-check-update --yes"
    (tmp_path / "recipe").write_text(recipe)
    (tmp_path / "work").mkdir()
    environment = {"PATH": f"{tmp_path}/venv/bin:/usr/bin:/bin"}
    serve = [TRAINED, "--max-tokens", 200]
    done = run_isolated(reprise, serve, [language, tmp_path / "recipe"], environment, tmp_path)
    assert done["status"] == 0 and expected in done["stdout"], done["stdout"] + done["stderr"]
