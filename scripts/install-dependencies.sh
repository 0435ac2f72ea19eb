#!/usr/bin/env bash
# Installs the Debian 12 or 13 packages that are missing for a build. Further arguments name more.
# With --possible it only says, by its status, whether it could. The CUDA toolkit is optional, and
# is not installed here.
set -euo pipefail

is_question=false
[ "${1:-}" != --possible ] || { is_question=true; shift; }

case $(. /etc/os-release 2>/dev/null && echo "${ID:-} ${VERSION_ID:-}") in
  'debian 12') boost=libboost1.81-dev ;;
  'debian 13') boost=libboost-dev ;;
  *)
    ! $is_question || exit 1
    [ $# = 0 ] || echo "This is not Debian 12 or 13; assuming that these are installed: $*" >&2
    exit 0
    ;;
esac
packages=(
  build-essential ca-certificates ccache cmake ninja-build python3-pip
  libmlir-22-dev llvm-22-dev llvm-22-tools mlir-22-tools
  flatbuffers-compiler libflatbuffers-dev
  "$boost" libcli11-dev libcurl4-openssl-dev libfmt-dev libgtest-dev libpcre2-dev
  libspdlog-dev libssl-dev libutf8proc-dev libxxhash-dev nlohmann-json3-dev
  libedit-dev libexif-dev libjpeg-dev libpng-dev libwebp-dev libzmq3-dev
  "$@"
)

missing=()
for package in "${packages[@]}"; do
  status=$(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null || true)
  [ "$status" = installed ] || missing+=("$package")
done
[ ${#missing[@]} -gt 0 ] || exit 0
if $is_question; then
  [ "$(id -u)" = 0 ] || { command -v sudo >/dev/null && id -nG | grep -qw sudo; }
  exit
fi

echo "Installing with apt-get, which takes a few minutes: ${missing[*]}" >&2
as_root=(env DEBIAN_FRONTEND=noninteractive)
[ "$(id -u)" = 0 ] || as_root=(sudo "${as_root[@]}")
# The build and the Python of the tests may both be installing, and apt-get does not wait its turn.
exec 9<"$0"
flock 9
"${as_root[@]}" apt-get update -qq >&2 9<&-
"${as_root[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >&2 9<&-
