# The toolchain and libraries from conda-forge, for any Linux with glibc 2.28 or later.
# scripts/toolchain.sh installs it. The CUDA toolkit is optional, and is the machine's own.
name: reprise
channels: [conda-forge, nodefaults]
dependencies:
  - gcc_linux-64=14
  - gxx_linux-64=14
  - sysroot_linux-64=2.28
  - ccache
  - cmake
  - ninja
  - python=3.12
  - pip
  - mlir=21
  - llvmdev=21
  - cli11
  - flatbuffers
  - fmt
  - libboost-devel
  # Later builds bring ICU along, for cookies, which would add a third to the package.
  - libcurl<8.21
  - libedit
  - libexif
  - libjpeg-turbo
  - libpng
  - libutf8proc
  - libwebp-base
  - nlohmann_json
  - openssl
  - pcre2
  - spdlog>=1.15
  - xxhash
  # Later builds need a newer C++ library than the wheel's tag allows.
  - zeromq=4.3.4
  - zlib
  # For the tests, and for the package.
  - gtest
  - lit
  - patchelf
