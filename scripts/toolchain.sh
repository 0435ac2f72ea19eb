#!/usr/bin/env bash
# Runs a command with the compilers and libraries of a build, and first installs what is missing.
#
# REPRISE_ROUTE says where they come from:
#   debian   Debian 12's or 13's packages. It is the default there, for whoever may install them.
#   conda    conda-forge's, in ~/.cache/reprise/toolchain. It needs micromamba, mamba or conda, and no root.
#   system   what you have installed yourself
set -euo pipefail
root=$(cd "$(dirname "$0")/.." && pwd)
prefix=${XDG_CACHE_HOME:-$HOME/.cache}/reprise/toolchain
conda=$(command -v micromamba mamba conda | head -n 1 || true)

pick_route() {
  # A build folder stays with its compiler.
  if grep -qsF "$prefix/" "$root/build/CMakeCache.txt"; then echo conda
  elif "$root/scripts/install-dependencies.sh" --possible; then echo debian
  elif [ -n "$conda" ] || [ -d "$prefix/conda-meta" ]; then echo conda
  else
    echo "Debian's packages cannot be installed here. Install micromamba, mamba or conda, which need" \
      "no root, and run this again. Or set REPRISE_ROUTE=system, and see docs/installing.md." >&2
    return 1
  fi
}

use_conda() {
  if ! cmp -s "$root/environment.yml" "$prefix/environment.yml"; then
    [ -n "$conda" ] || { echo "This needs micromamba, mamba or conda." >&2; exit 1; }
    echo "Installing GCC, MLIR and libraries from conda-forge in $prefix: 2.6 GB, in a few minutes." >&2
    rm -rf "$prefix"
    "$conda" env create --quiet --yes --prefix "$prefix" --file "$root/environment.yml" >&2
    cp "$root/environment.yml" "$prefix/environment.yml"
  fi
  # It is not activated, since that would add conda's own compiler flags.
  local tool=$prefix/bin/x86_64-conda-linux-gnu
  export PATH=$prefix/bin:$PATH CMAKE_PREFIX_PATH=$prefix
  export CC=$tool-gcc CXX=$tool-g++ CUDAHOSTCXX=$tool-g++
  export CPLUS_INCLUDE_PATH=$prefix/include LIBRARY_PATH=$prefix/lib
}

route=${REPRISE_ROUTE:-$(pick_route)}
case $route in
  debian) "$root/scripts/install-dependencies.sh" ;;
  conda) use_conda ;;
  system) ;;
  *) echo "REPRISE_ROUTE is '$route'; it must be debian, conda or system" >&2; exit 2 ;;
esac
REPRISE_ROUTE=$route exec "$@"
