#!/usr/bin/env bash
# Builds the command and the library for any Linux with glibc 2.28, and for all supported GPUs if a
# CUDA toolkit is installed. Leaves them in build-package/reprise, with the libraries that they need.
set -euo pipefail
cd "$(dirname "$0")/.."
[ "${REPRISE_ROUTE:-}" = conda ] && [ -n "${CMAKE_PREFIX_PATH:-}" ] ||
  REPRISE_ROUTE=conda exec scripts/toolchain.sh scripts/stage.sh

# The system's C++ library may be older than the compiler's.
cmake -S . -B build-package -G Ninja -DREPRISE_ALL_GPUS=ON -DREPRISE_TESTS=OFF -DREPRISE_WERROR=OFF \
  -DCMAKE_{EXE,SHARED}_LINKER_FLAGS=-static-libstdc++ -DCMAKE_INSTALL_LIBDIR=lib
cmake --build build-package --parallel "$(nproc)" --target reprise
rm -rf build-package/reprise
cmake --install build-package --strip --prefix build-package/reprise >/dev/null
python3 scripts/bundle.py build-package "$CMAKE_PREFIX_PATH"
