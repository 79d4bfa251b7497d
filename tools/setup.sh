#!/usr/bin/env bash
# Sourced by ./dev: installs what is missing, or names it.

cache=${XDG_CACHE_HOME:-$HOME/.cache}/dedup-gate
missing=()

say() { echo "dev: $*" >&2; }
die() { say "$@" && exit 1; }
has() { command -v "$1" >/dev/null; }

# need DEBIAN_PACKAGE CHECK...
need() { "${@:2}" >/dev/null 2>&1 || missing+=("$1"); }

has_libclang() {
    [ -n "${LIBCLANG_PATH:-}" ] || has llvm-config || compgen -G '/usr/lib*/libclang*.so*' ||
        compgen -G '/usr/lib/llvm-*/lib/libclang.so*'
}

has_java_17() { [[ $(javac -version 2>&1) =~ javac\ ([0-9]+) ]] && ((BASH_REMATCH[1] >= 17)); }

needs_of_build() {
    need g++ has c++
    need make has make
    need pkg-config has pkg-config
    need curl has curl
    need libclang-dev has_libclang
    need libssl-dev pkg-config --exists openssl
    need zlib1g-dev pkg-config --exists zlib
    need libcurl4-openssl-dev pkg-config --exists libcurl
    need util-linux has flock
}

needs_of_kafka() {
    need default-jdk-headless has_java_17
    need maven has mvn
    need util-linux has setpriv
}

needs_of_checks() {
    need shellcheck has shellcheck
    need prometheus has prometheus
    need chromium has chromium
    need openssl has openssl
    need npm has npx
}

install_missing() {
    ((${#missing[@]})) || return 0
    local as_root=(env DEBIAN_FRONTEND=noninteractive)
    ((EUID == 0)) || as_root=(sudo "${as_root[@]}")
    say "installing ${missing[*]}"
    { has apt-get && has "${as_root[0]}" && "${as_root[@]}" apt-get update -qq &&
        "${as_root[@]}" apt-get install -qq -y --no-install-recommends "${missing[@]}" >&2; } ||
        die "install these Debian packages, or their equivalents, and run this again: ${missing[*]}"
}

set_up_rust() {
    local least
    least=$(sed -n 's/^rust-version = "\(.*\)"/\1/p' Cargo.toml)
    PATH=$PATH:${CARGO_HOME:-$HOME/.cargo}/bin
    if ! has cargo; then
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

# set_up build [kafka] [checks]
set_up() {
    local part
    for part; do "needs_of_$part"; done
    install_missing
    set_up_rust
    set_up_rocksdb
    if [[ " $* " == *" kafka "* ]]; then
        has_java_17 || die "Kafka needs a JDK of version 17 or later on the PATH"
        tools/kafka/jars >/dev/null
    fi
}
