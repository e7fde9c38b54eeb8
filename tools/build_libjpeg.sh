#!/usr/bin/env bash
# Builds the libjpeg-turbo that the wheels contain. A system's own would tie them to that system's
# release or CPUs: Homebrew's needs the macOS that built it, and AlmaLinux 9's needs x86-64-v2.
# It needs CMake, and on x86-64 NASM. Without an archive it downloads one.
#
#   tools/build_libjpeg.sh PREFIX [ARCHIVE]
set -euo pipefail

# For a later release, compare its jpegint.h with `EntropyDecoder` in gather/image/jpeg.cpp.
version=3.1.3
sha256=3a13a5ba767dc8264bc40b185e41368a80d5d5f945944d1dbaa4b2fb0099f4e5
url=https://github.com/libjpeg-turbo/libjpeg-turbo/archive/refs/tags/$version.tar.gz

prefix=${1:?usage: $0 PREFIX [ARCHIVE]}
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

archive=${2:-$scratch/source.tar.gz}
if [ $# -lt 2 ]; then
  curl --fail --silent --show-error --location --retry 3 --output "$archive" "$url"
fi
if [ "$(cmake -E sha256sum "$archive")" != "$sha256  $archive" ]; then
  echo "$archive is not libjpeg-turbo $version: its SHA-256 must be $sha256, as that of $url" >&2
  exit 1
fi
tar -xzf "$archive" -C "$scratch"

# Static and hidden, so that it is never mixed up with Pillow's or torchvision's in one process.
cmake -S "$scratch/libjpeg-turbo-$version" -B "$scratch/build" --log-level=WARNING \
  -DCMAKE_BUILD_TYPE=Release -DCMAKE_INSTALL_PREFIX="$prefix" -DCMAKE_INSTALL_LIBDIR=lib \
  -DCMAKE_POSITION_INDEPENDENT_CODE=ON -DCMAKE_C_VISIBILITY_PRESET=hidden -DENABLE_SHARED=OFF \
  -DREQUIRE_SIMD=ON -DWITH_TURBOJPEG=OFF -DWITH_TOOLS=OFF -DWITH_TESTS=OFF
cmake --build "$scratch/build" --parallel "$(getconf _NPROCESSORS_ONLN)" --target install
