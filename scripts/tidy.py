"""Runs clang-tidy on the given sources, or on all, but not again on what has passed unchanged."""

import hashlib
import json
import os
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import pairwise
from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
BUILD = ROOT / "build"
PASSED = Path(os.environ.get("XDG_CACHE_HOME", Path.home() / ".cache")) / "reprise/tidy"
KEPT_FLAGS = ("-I", "-D", "-isystem", "-std=", "-m")


def clang_flags(command: list[str], source: Path) -> list[str]:
    """The flags of g++ or nvcc that say how to parse the file."""
    flags = [
        word
        for before, word in pairwise(command)
        if word.startswith(KEPT_FLAGS) or before == "-isystem"
    ]
    if source.suffix == ".cu":
        toolkit = Path(next(word for word in command if word.endswith("nvcc"))).parents[1]
        flags += ["-xcuda", "--cuda-device-only", "--cuda-gpu-arch=sm_90a", "-nocudalib"]
        flags += [f"--cuda-path={toolkit}", f"-isystem{toolkit}/include/cccl"]
    return [flag.replace("-isystem=", "-isystem") for flag in flags] + ["-w"]


def stamp_of(entry: dict[str, str], command: list[str]) -> Path:
    """Names the source, all that it includes, its flags and the checks."""
    target = command[command.index("-o") + 1]
    listing = subprocess.check_output(["ninja", "-t", "deps", target], cwd=BUILD, text=True)
    digest = hashlib.sha256(entry["command"].encode())
    included = [BUILD / line.strip() for line in listing.splitlines() if line.startswith(" ")]
    for path in [ROOT / ".clang-tidy", Path(entry["file"]), *included]:
        digest.update(path.read_bytes())
    return PASSED / digest.hexdigest()


def passes(entry: dict[str, str]) -> bool:
    command = shlex.split(entry["command"])
    stamp = stamp_of(entry, command)
    if stamp.exists():
        return True
    flags = clang_flags(command, Path(entry["file"]))
    tidy = ["clang-tidy-22", "--quiet", entry["file"], "--", *flags]
    done = subprocess.run(tidy, capture_output=True, text=True)
    if done.returncode != 0:
        print(done.stdout or done.stderr, flush=True)
        return False
    stamp.touch()
    return True


def main() -> int:
    wanted = {str(Path(name).resolve()) for name in sys.argv[1:]}
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    entries = [entry for entry in entries if not wanted or entry["file"] in wanted]
    PASSED.mkdir(parents=True, exist_ok=True)
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        passed = sum(pool.map(passes, entries))
    print(f"clang-tidy: {passed} of {len(entries)} files pass")
    return 0 if passed == len(entries) else 1


if __name__ == "__main__":
    sys.exit(main())
