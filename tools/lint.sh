#!/usr/bin/env bash
# Sourced by ./dev: each language's formatter, linter and type checker.

shell_scripts() {
    grep -rlE --exclude-dir={.git,target,corpus,artifacts} --exclude='*.md' --exclude='*.rs' -I '^#!.*\b(ba)?sh$' .
}

lint_page() {
    npx --yes @biomejs/biome@2.6.12 lint --error-on-warnings src/observe/page
    npx --yes --package typescript@5.9.3 tsc --allowJs --checkJs --noEmit --strict --target es2022 \
        --moduleDetection force src/observe/page/page.js
}

lint_java() {
    local classes jars
    classes=$(mktemp -d)
    jars="$(tools/kafka/jars)/*:$(tools/debezium/plugin mongodb)/connector/*"
    javac -Xlint:all,-path -Werror -proc:none -cp "$jars" -d "$classes" tools/*/*.java
    rm -r "$classes"
}

lint_python() {
    local tools=${cache:?}/ruff-0.17.8-mypy-2.5.0
    [ -x "$tools/bin/mypy" ] || { python3 -m venv "$tools" && "$tools/bin/pip" install -q ruff==0.17.8 mypy==2.5.0; }
    "$tools/bin/ruff" format --no-cache --check --line-length 110 tests
    "$tools/bin/ruff" check --no-cache --line-length 110 tests
    "$tools/bin/mypy" --cache-dir /dev/null --strict --ignore-missing-imports tests/reading/schemas/*.py
}

lint() {
    cargo fmt --all --check
    cargo fmt --check --manifest-path fuzz/Cargo.toml
    shell_scripts | xargs shellcheck --external-sources
    lint_page
    lint_python
    lint_java
    c++ -std=c++20 -fsyntax-only -Wall -Wextra -Wpedantic -Wshadow -Wconversion -Werror tools/*.cpp tests/support/*.cpp
    cargo clippy --locked --all-targets -- -D warnings
}
