#!/bin/sh
# Installs the Debian packages that a target needs: setup.sh demo|test|wide|bench.
# With all of them present it changes nothing and needs no rights.
set -eu

demo="gcc libc6-dev python3-venv clang-22 libclang-rt-22-dev llvm-22"
test="$demo g++ gcovr lcov lld-22 llvm-22-linker-tools mold cmake ccache meson ninja-build libtool automake
      autoconf bubblewrap git util-linux iproute2 curl openssl tmux chromium chromium-driver"
bench="$demo lld-22 util-linux iproute2 curl dpkg-dev git chromium chromium-driver"
wide="$test $bench g++-11 qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross musl-tools systemd elfutils"
# For the disk of the guest in which systemd runs.
wide="$wide e2fsprogs"
# What lcov 2 needs, which a test takes from a later Debian.
wide="$wide libcapture-tiny-perl libdatetime-perl libtimedate-perl"
for version in 14 16 19; do
    wide="$wide clang-$version libclang-rt-$version-dev llvm-$version"
done

# Any Rust will do, and Debian's package conflicts with others.
if ! cargo --version >/dev/null 2>&1; then
    test="$test rustc-web cargo-web"
    wide="$wide rustc-web cargo-web"
fi

case "${1:-}" in
demo) wanted=$demo ;;
test) wanted=$test ;;
wide) wanted=$wide ;;
bench) wanted=$bench ;;
*) echo "usage: $0 demo|test|wide|bench" >&2 && exit 2 ;;
esac

if ! command -v dpkg-query >/dev/null; then
    echo "This is not Debian, so nothing is installed. Needed, by Debian's names:" $wanted >&2
    exit 0
fi
missing=
for package in $wanted; do
    dpkg-query -W -f '${db:Status-Status}\n' "$package" 2>/dev/null | grep -qx installed ||
        missing="$missing $package"
done
[ -n "$missing" ] || exit 0

as_root=
if [ "$(id -u)" != 0 ]; then
    if ! command -v sudo >/dev/null; then
        echo "Packages are missing, and there is no sudo. As root: apt-get install$missing" >&2
        exit 1
    fi
    as_root=sudo
fi
echo "Installing$missing"
$as_root apt-get update -qq || echo "Some package lists could not be updated; going on." >&2
$as_root env DEBIAN_FRONTEND=noninteractive apt-get install -y -qq --no-install-recommends $missing
