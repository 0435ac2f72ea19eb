"""Completes an installed build with the libraries that it needs, and with their notices.

    scripts/bundle.py BUILD TOOLCHAIN

It works on BUILD/reprise. The libraries get names of their own, since a Python process may have
loaded another OpenSSL or libpng under the usual ones.
"""

import json
import re
import shutil
import subprocess
import sys
from pathlib import Path

# Every system that the wheel's tag stands for has these.
SYSTEM = re.compile(r"(ld-linux|lib(c|m|dl|rt|pthread|resolv|gcc_s|stdc\+\+)\.so)")
# These are compiled into the binaries.
LINKED_IN = ["cli11", "flatbuffers", "fmt", "libboost-headers", "libstdcxx", "llvmdev", "mlir"]
LINKED_IN += ["nlohmann_json", "spdlog", "xxhash"]


def patchelf(*arguments: str | Path) -> list[str]:
    return subprocess.check_output(["patchelf", *arguments], text=True).split()


class Bundle:
    def __init__(self, build: Path, toolchain: Path) -> None:
        self.build = build
        self.toolchain = toolchain
        self.stage = build / "reprise"
        self.private = self.stage / "lib/reprise"
        self.private.mkdir()
        self.sources: set[str] = set()

    def adopt_needs(self, binary: Path, way_to_private: str) -> None:
        for name in patchelf("--print-needed", binary):
            if SYSTEM.match(name):
                continue
            own = self.private / name.replace(".so", "-reprise.so", 1)
            if not own.exists():
                source = (self.toolchain / "lib" / name).resolve()
                self.sources.add(str(source.relative_to(self.toolchain)))
                strip = self.toolchain / "bin/x86_64-conda-linux-gnu-strip"
                subprocess.run([strip, "--strip-unneeded", "-o", own, source], check=True)
                patchelf("--set-soname", own.name, own)
                self.adopt_needs(own, "")
            patchelf("--replace-needed", name, own.name, binary)
        patchelf("--set-rpath", "$ORIGIN" + way_to_private, binary)

    def gather_notices(self) -> None:
        notices = self.stage / "share/doc/Reprise/notices"
        for path in (self.toolchain / "conda-meta").glob("*.json"):
            package = json.loads(path.read_text())
            if package["name"] in LINKED_IN or self.sources & set(package["files"]):
                # GCC's packages install theirs.
                place = "share/licenses" if package["name"] == "libstdcxx" else "info/licenses"
                texts = Path(package["extracted_package_dir"]) / place
                if not texts.is_dir():
                    sys.exit(f"{texts} is missing; remove {self.toolchain}, and build again")
                shutil.copytree(texts, notices / f"{package['name']}-{package['version']}")

        xgrammar = self.build / "_deps/xgrammar-src"
        files = [xgrammar / name for name in ("LICENSE", "NOTICE", "3rdparty/dlpack/LICENSE")]
        # Its licence stands at the top of its one header.
        files.append(xgrammar / "3rdparty/picojson/picojson.h")
        (notices / "xgrammar").mkdir()
        for file in files:
            shutil.copy(file, notices / "xgrammar" / "-".join(file.relative_to(xgrammar).parts))
        cache = (self.build / "CMakeCache.txt").read_text()
        if found := re.search(r"^CUDAToolkit_BIN_DIR:\w+=(/.*)", cache, re.MULTILINE):
            # A toolkit from NVIDIA's wheels has the text in each of its parts.
            toolkit = Path(found[1]).parent
            terms = [*toolkit.glob("EULA.txt"), *toolkit.glob("**/*cuda_runtime*/**/License.txt")]
            shutil.copy(terms[0], notices / "cuda-runtime.txt")

        # The codebooks of the IQ encodings are that package's data.
        pip = [sys.executable, "-m", "pip", "install", "--quiet", "--no-deps", "--upgrade"]
        subprocess.run([*pip, "--target", self.build / "gguf", "gguf"], check=True)
        shutil.copy(next((self.build / "gguf").glob("*-info/**/LICENSE")), notices / "gguf.txt")


if __name__ == "__main__":
    bundle = Bundle(*(Path(argument).resolve() for argument in sys.argv[1:]))
    bundle.adopt_needs(bundle.stage / "bin/reprise", "/../lib/reprise")
    bundle.adopt_needs((bundle.stage / "lib/libreprise.so").resolve(), "/reprise")
    bundle.gather_notices()
