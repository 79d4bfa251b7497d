#!/usr/bin/env bash
# Sourced by ./dev: installs what is missing, or names it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/dedup-gate
missing=()

say() { echo "dev: $*" >&2; }
die() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }

# need DEBIAN_PACKAGE CHECK...: each check tries what the build will do, since a file's name proves little.
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

# builds_and_runs COMPILER_FLAGS ARGUMENT...: for the C++ program on standard input.
builds_and_runs() (
    program=$(mktemp)
    trap 'rm -f "$program"' EXIT
    # shellcheck disable=SC2086 # The flags are meant to be split.
    "${CXX:-c++}" -std=c++20 -x c++ - -o "$program" $1 && "$program" "${@:2}"
)

compiles() { builds_and_runs '' <<<$'#include <span>\nint main() {}' && "${CC:-cc}" -E - <<<'#include <stdio.h>'; }

# links PKG_CONFIG_NAME HEADER FUNCTION_CALL
links() {
    local flags
    flags=$(pkg-config --cflags --libs "$1") && builds_and_runs "$flags" <<<"#include <$2>"$'\n'"int main() { $3; }"
}

# Where bindgen looks, and under the names that it takes.
libclangs() {
    local places=("${LIBCLANG_PATH:-}")
    if [ -z "${LIBCLANG_PATH:-}" ]; then
        IFS=: read -ra places <<<"${LD_LIBRARY_PATH:-}"
        places+=("$("${LLVM_CONFIG_PATH:-llvm-config}" --libdir 2>/dev/null || true)" /usr/local/llvm*/lib* /usr/local/lib* /usr/lib*)
    fi
    find -H "${places[@]}" -maxdepth 3 \( -name 'libclang.so*' -o -name 'libclang-*.so*' \) ! -name '*-cpp.*' 2>/dev/null
}

parses_with_libclang() {
    local libraries
    mapfile -t libraries < <(libclangs)
    builds_and_runs -ldl "${libraries[@]}" <tools/try-libclang.cpp
}

has_java_17() { [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)) && java --list-modules; }

has_authorities() {
    compgen -G "${SSL_CERT_FILE:-/etc/ssl/certs/*.[cp][re][tm]}" || compgen -G '/etc/pki/tls/certs/*.crt'
}

needs_of_build() {
    need g++ compiles
    need make make -f - <<<'all:;'
    need pkg-config pkg-config --version
    need curl curl --version
    need ca-certificates has_authorities
    need libclang-dev parses_with_libclang
    need libssl-dev links openssl openssl/ssl.h 'TLS_method()'
    need zlib1g-dev links zlib zlib.h 'zlibVersion()'
    need libcurl4-openssl-dev links libcurl curl/curl.h 'curl_version()'
    need util-linux flock --version
}

needs_of_kafka() {
    need default-jdk-headless has_java_17
    need maven mvn --version
    need util-linux setpriv --pdeathsig KILL prlimit --fsize=65536: true
}

needs_of_checks() {
    need shellcheck shellcheck --external-sources - <<<'#!/bin/sh'
    need prometheus eval 'prometheus --version && promtool --version'
    need chromium chromium --version
    need openssl openssl version
    need npm npx --version
    need python3-venv python3 -m ensurepip --version
}

has_postgres() { "$(pg_config --bindir)/postgres" --version && psql --version; }

needs_of_debezium() {
    need postgresql has_postgres
}

# find_missing PART...
find_missing() {
    local part
    missing=()
    for part; do "needs_of_$part"; done
}

# install_missing PART...
install_missing() {
    find_missing "$@"
    ((${#missing[@]})) || return 0
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    say "installing ${missing[*]}"
    { has apt-get && has "${as_root[0]}" && "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2; } ||
        die "install these Debian packages, or their equivalents, and run this again: ${missing[*]}"
    find_missing "$@"
    ((${#missing[@]} == 0)) || die "these are installed but do not work: ${missing[*]}." \
        "Look for older versions on the PATH, and at CC, CXX, LIBCLANG_PATH, PKG_CONFIG_PATH and JAVA_HOME"
}

set_up_rust() {
    local least
    least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    if ! has cargo && ! has rustup; then
        say "installing Rust with rustup"
        curl --proto '=https' -fsS https://sh.rustup.rs | sh -s -- -y --no-modify-path >&2 ||
            die "install Rust $least or later (https://rustup.rs), and run this again"
    fi
    if ! printf '%s\n' "$least" "$(rustc --version | cut -d' ' -f2)" | sort --check=quiet --version-sort; then
        rustup toolchain install "$least" >&2 || die "install Rust $least or later (https://rustup.rs)"
        export RUSTUP_TOOLCHAIN=$least
    fi
    { cargo fmt --version && cargo clippy --version; } >/dev/null 2>&1 ||
        rustup component add rustfmt clippy >&2 || die "install rustfmt and clippy, and run this again"
}

# Compiling RocksDB takes a quarter of an hour, and Cargo would do it again for each profile.
compile_rocksdb() {
    say "compiling RocksDB, once for this machine"
    cargo build --locked --release --package librocksdb-sys --target-dir "$1.build"
    mkdir -p "$1"
    mv "$1.build"/release/build/librocksdb-sys-*/out/librocksdb.a "$1"
    rm -rf "$1.build"
}

set_up_rocksdb() {
    [ -z "${ROCKSDB_LIB_DIR:-}" ] || return 0
    local version prebuilt compiled
    version=$(sed -n '/^name = "librocksdb-sys"/{n;s/.*+\(.*\)"/\1/p}' Cargo.lock)
    prebuilt=$cache/rocksdb-$version compiled=$cache/rocksdb-$version-static
    mkdir -p "$cache"
    (
        flock 9
        [ -e "$prebuilt/lib/librocksdb.so" ] || [ -e "$compiled/librocksdb.a" ] ||
            { has micromamba && micromamba create -q -y -p "$prebuilt" -c conda-forge "rocksdb=$version" >&2; } ||
            compile_rocksdb "$compiled"
    ) 9>"$cache/lock"
    if [ -e "$prebuilt/lib/librocksdb.so" ]; then
        export ROCKSDB_LIB_DIR=$prebuilt/lib
        export RUSTFLAGS="${RUSTFLAGS:+$RUSTFLAGS }-L $ROCKSDB_LIB_DIR -C link-arg=-Wl,-rpath,$ROCKSDB_LIB_DIR"
    else
        export ROCKSDB_LIB_DIR=$compiled ROCKSDB_STATIC=1
    fi
}

# Debian has no MongoDB.
set_up_mongodb() {
    local version=8.0.23
    export PATH=$PATH:$cache/mongodb-$version/bin
    has mongod || { has micromamba && micromamba create -q -y -p "$cache/mongodb-$version" -c conda-forge "mongodb=$version" >&2; } ||
        die "put MongoDB's mongod on the PATH, or micromamba to install it with, and run this again"
}

set_up_debezium() {
    set_up_mongodb
    tools/debezium/plugin postgres >/dev/null
    tools/debezium/plugin mongodb >/dev/null
}

# set_up build [kafka] [checks] [debezium]
set_up() {
    install_missing "$@"
    set_up_rust
    # Before RocksDB, which may take long.
    if [[ " $* " == *" kafka "* ]]; then tools/kafka/jars >/dev/null; fi
    if [[ " $* " == *" debezium "* ]]; then set_up_debezium; fi
    set_up_rocksdb
}
