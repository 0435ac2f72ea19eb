# lit provides `config` and `lit_config`.
# ruff: noqa: F821
import os
from pathlib import Path

from lit.formats import ShTest

build = Path(lit_config.params["build"])
config.name = "reprise"
config.test_format = ShTest()
config.suffixes = [".mlir"]
config.test_exec_root = str(build / "tests/lit")
config.environment["PATH"] = os.pathsep.join(
    [str(build / "bin"), lit_config.params["llvm"], os.environ["PATH"]]
)
config.substitutions.append(("%shapes", str(Path(__file__).parents[1] / "examples/shapes")))
