"""Puts the command and the library into the wheel."""

import os
import subprocess
from pathlib import Path
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface


class NativeParts(BuildHookInterface):  # type: ignore[type-arg]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        root = Path(self.root)
        # pip's isolation is for this Python, and the toolchain has another.
        environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
        subprocess.run([root / "scripts/stage.sh"], check=True, env=environment)
        stage = root / "build-package/reprise"
        parts = ["bin/reprise", "lib/libreprise.so.0", "lib/reprise", "include"]
        included = {str(stage / part): f"reprise/native/{part}" for part in parts}
        included[str(stage / "share/doc/Reprise/notices")] = "reprise/native/notices"
        build_data["force_include"] |= included
        build_data |= {"pure_python": False, "tag": "py3-none-manylinux_2_28_x86_64"}
