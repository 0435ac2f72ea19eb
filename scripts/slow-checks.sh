#!/usr/bin/env bash
# The checks that are too slow for CI. Those in fresh Debian roots need root and micromamba.
#
#   scripts/slow-checks.sh [STEP...]   package wheel git wheel_in_roots quickstart conda workflow
#                                      agents large (default: all)
set -euo pipefail
cd "$(dirname "$0")/.."

cache=${XDG_CACHE_HOME:-$HOME/.cache}/reprise
work=$(mktemp -d)
trap 'rm -rf --one-file-system "$work"' EXIT

# Makes $work/SUITE, with this commit in /reprise.
make_root() {
  local root=$work/$1 archives=$cache/debootstrap/$1
  rm -rf --one-file-system "$root"
  mkdir -p "$archives"
  scripts/install-dependencies.sh debootstrap
  debootstrap --variant=minbase --include=ca-certificates --cache-dir "$archives" "$1" "$root" >/dev/null
  git clone --quiet . "$root/reprise"
  # It reaches what this machine does, and trusts the same.
  cp /etc/hosts "$root/etc"
  cp -r /usr/local/share/ca-certificates "$root/usr/local/share"
  chroot "$root" update-ca-certificates >/dev/null
}

# Runs a command line there. The mounts end with it.
in_root() {
  unshare --mount sh -ec 'mount -t proc proc "$1/proc"; mount --rbind /dev "$1/dev"
    exec chroot "$1" env -i HOME=/root PATH=/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin \
      PIP_CERT=/etc/ssl/certs/ca-certificates.crt bash -ec "set -o pipefail; cd /reprise; $2"' - "$work/$1" "$2"
}

add_micromamba() { install -m 755 "$(command -v micromamba)" "$work/$1/usr/local/bin"; }

step_package() { scripts/package.sh; }

step_wheel() {
  [ "$(stat -c %s dist/*.whl)" -le 60000000 ]
  python3 -m venv "$work/audit"
  "$work/audit/bin/pip" install --quiet auditwheel
  "$work/audit/bin/auditwheel" show dist/*.whl | tr '\n' ' ' | grep -Eo 'tag: "manylinux_2_(1[0-9]|2[0-8])_'
  scripts/check-wheel.sh dist/*.whl
  tar -xzf dist/*.tar.gz -C "$work"
  "$work"/reprise-*/bin/reprise verify examples/shapes/small-hybrid --random-weights
}

step_git() { scripts/check-wheel.sh "git+file://$PWD"; }

step_wheel_in_roots() {
  make_root trixie
  cp dist/*.whl "$work/trixie"
  in_root trixie 'apt-get install -y -qq python3-venv >/dev/null; scripts/check-wheel.sh /*.whl'
  make_root bullseye
  cp dist/*.whl "$work/bullseye"
  add_micromamba bullseye
  in_root bullseye 'micromamba create -q -y -p /python -c conda-forge python=3.10
    scripts/check-wheel.sh /*.whl /python/bin/python'
}

pinned_hashes='pip install -q --target /site pytest
  PYTHONPATH=/site python3 -m pytest -q tests/tools/test_numerics.py'

step_quickstart() {
  make_root trixie
  in_root trixie "scripts/quickstart.sh 'What is the capital of France?' | grep Paris; $pinned_hashes"
}

# Debian 11 has no package that the build could use.
step_conda() {
  make_root bullseye
  add_micromamba bullseye
  in_root bullseye "scripts/quickstart.sh 'What is the capital of France?' | grep Paris
    PATH=/root/.cache/reprise/toolchain/bin:\$PATH; $pinned_hashes"
}

step_workflow() {
  micromamba create -q -y -p "$work/actionlint" -c conda-forge actionlint
  PATH=$work/actionlint/bin:$PATH actionlint .github/workflows/*.yml
}

step_agents() { REPRISE_LARGE_TESTS=1 scripts/python.sh -m pytest tests/docs/test_recipes.py; }

step_large() { REPRISE_LARGE_TESTS=1 scripts/python.sh -m pytest tests/docs -k granite; }

[ $# -gt 0 ] || set -- package wheel git wheel_in_roots quickstart conda workflow agents large
for step; do
  declare -F "step_$step" >/dev/null || { echo "there is no step '$step'" >&2; exit 2; }
  "step_$step"
  echo "== $step has passed after $SECONDS s"
done
