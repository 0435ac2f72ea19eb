#!/usr/bin/env bash
# Installs the Debian 12 packages that are missing for a build. Further arguments name more.
# The CUDA toolkit is optional, and is not installed here.
set -euo pipefail

packages=(
  build-essential ca-certificates ccache cmake ninja-build python3-pip
  libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools
  flatbuffers-compiler libflatbuffers-dev
  libboost1.81-dev libcli11-dev libcurl4-openssl-dev libfmt-dev libgtest-dev libpcre2-dev
  libspdlog-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
  libexif-dev libjpeg-dev libpng-dev libwebp-dev libzmq3-dev
  "$@"
)

if ! command -v dpkg-query >/dev/null; then
  echo "This is not Debian; assuming that the equivalents of these are installed: ${packages[*]}" >&2
  exit 0
fi
missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0

echo "Installing ${missing[*]}" >&2
as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
# The build and the Python of the tests may both be installing, and apt-get does not wait its turn.
exec 9<"$0"
flock 9
"${as_root[@]}" apt-get update -qq >&2 9<&-
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 9<&-
