//! Holds the source to its architecture. Each check is also run on a sample that breaks its rule.

#![allow(clippy::unwrap_used, reason = "a panic is how a test fails")]

use std::collections::{BTreeMap, BTreeSet};
use std::fs;

use proc_macro2::{Delimiter, TokenStream, TokenTree};

/// Each folder may import only those before it. `wire` may import none.
const FOLDERS: &str = "event rule store engine gate wire registry kafka component settings trial observe cli";
const PURE_FOLDERS: [&str; 4] = ["event", "rule", "engine", "gate"];
/// No path in a pure folder may contain one of these.
const IMPURE: &str = "
    Instant SystemTime UNIX_EPOCH Utc::now Local::now Timestamp::now Zoned::now std::time::*
    fastrand:: rand:: getrandom:: RandomState Uuid::new_v4
    std::fs std::net std::os std::env std::process std::thread std::*
    io::stdin io::stdout io::stderr io::* print println eprint eprintln dbg
    libc:: rustix:: tempfile:: signal_hook:: indicatif:: backon:: tokio:: axum:: hyper:: reqwest:: openssl::
    rdkafka:: kafka_protocol:: rocksdb:: store::Store store::StateDir store::*";
const MAX_LINES: usize = 400;
const REPEATABLE_TYPES: [&str; 2] = ["Error", "Args"];
/// Words that tell a Kafka engineer nothing.
const PRIVATE_WORDS: &str = "survey patrol telltale stray guide board bookmark stretch terms";

/// Each file's text, by its path from the repository's root.
type Files = BTreeMap<String, String>;

fn read(folders: &[&str], extensions: &[&str]) -> Files {
    let mut files = Files::new();
    for folder in folders {
        for entry in fs::read_dir(folder).unwrap() {
            let path = entry.unwrap().path();
            let name = path.to_str().unwrap();
            if path.is_dir() {
                files.extend(read(&[name], extensions));
            } else if path.extension().is_some_and(|found| extensions.iter().any(|wanted| found == *wanted)) {
                files.insert(name.into(), fs::read_to_string(&path).unwrap());
            }
        }
    }
    files
}

/// What one file names, outside comments and strings.
#[derive(Default)]
struct Names {
    /// With `use` groups expanded, and `self` and `super` resolved. A lone identifier is a path too.
    paths: BTreeSet<Vec<String>>,
    declared_types: Vec<String>,
}

impl Names {
    fn of(file: &str, text: &str) -> Self {
        let module = file.trim_end_matches(".rs").trim_end_matches("/mod").replacen("src", "crate", 1);
        let mut names = Self::default();
        names.scan(text.parse().unwrap(), &Vec::from_iter(module.split('/').map(String::from)), &[], true);
        names
    }

    /// `prefix` is the path before a `use` group's braces.
    fn scan(&mut self, tokens: TokenStream, module: &[String], prefix: &[String], at_module_level: bool) {
        let mut path = Vec::new();
        // The two tokens before this one.
        let mut before = [String::new(), String::new()];
        for token in tokens {
            let continues_path = before == [":", ":"];
            let text = if let TokenTree::Group(_) = token { String::new() } else { token.to_string() };
            match token {
                TokenTree::Group(group) if continues_path => self.scan(group.stream(), module, &path, false),
                TokenTree::Group(group) if before[0] == "mod" && group.delimiter() == Delimiter::Brace => {
                    self.scan(group.stream(), &[module, &before[1..]].concat(), &[], true);
                }
                TokenTree::Group(group) => self.scan(group.stream(), module, prefix, false),
                TokenTree::Ident(_) | TokenTree::Punct(_) if is_path_segment(&text) => {
                    if !continues_path {
                        path = prefix.to_vec();
                    }
                    extend_path(&mut path, &text, module);
                    self.paths.insert(path.clone());
                    if text == "use" {
                        path.clear();
                    }
                    // Below the module level, `type` is a trait's associated type, such as `Item`.
                    let is_alias = before[1] == "type" && at_module_level;
                    if is_alias || ["struct", "enum", "trait", "union"].contains(&before[1].as_str()) {
                        self.declared_types.push(text.clone());
                    }
                }
                // A third colon in a row starts a path anew, as in `x: ::std::fs::File`.
                _ if text == ":" && !continues_path => {}
                _ => path.clear(),
            }
            before = [std::mem::take(&mut before[1]), text];
        }
    }
}

fn is_path_segment(token: &str) -> bool {
    token.starts_with(|c: char| c.is_alphabetic() || c == '_' || c == '*')
}

fn extend_path(path: &mut Vec<String>, segment: &str, module: &[String]) {
    if matches!(segment, "self" | "super" | "crate") && path.is_empty() {
        *path = module.to_vec();
    }
    match segment {
        "self" => {}
        "super" => path.truncate(path.len().saturating_sub(1)),
        "crate" => path.truncate(1),
        _ => path.push(segment.into()),
    }
}

/// `None` for a file directly in `src`.
fn folder_of(file: &str) -> Option<&str> {
    Some(file.strip_prefix("src/")?.split_once('/')?.0)
}

fn imports_out_of_order(files: &Files) -> BTreeSet<String> {
    let rank = |folder: &str| FOLDERS.split(' ').position(|known| known == folder);
    let mut found = BTreeSet::new();
    for (file, text) in
        files.iter().filter(|(file, _)| !["src/lib.rs", "src/main.rs"].contains(&file.as_str()))
    {
        let Some(own) = folder_of(file).filter(|folder| rank(folder).is_some()) else {
            found.insert(format!("{file} is in none of the known folders"));
            continue;
        };
        for path in Names::of(file, text).paths {
            if let [root, other, ..] = &path[..]
                && root == "crate"
                && other != own
                && (own == "wire" || rank(other).is_none() || rank(other) > rank(own))
            {
                found.insert(format!("{file} imports {other}"));
            }
        }
    }
    found
}

fn impure_code(files: &Files) -> BTreeSet<String> {
    let mut found = BTreeSet::new();
    for (file, text) in
        files.iter().filter(|(file, _)| folder_of(file).is_some_and(|it| PURE_FOLDERS.contains(&it)))
    {
        let (without_unit_tests, _) = text.split_once("#[cfg(test)]\nmod tests {").unwrap_or((text, ""));
        for path in Names::of(file, without_unit_tests).paths {
            let path = format!("::{}", path.join("::"));
            // Every start of a path is among the paths, so it is enough to compare their ends.
            let uses = |name: &&str| match name.ends_with("::") {
                true => path.starts_with(&format!("::{name}")),
                false => path.ends_with(&format!("::{name}")),
            };
            found.extend(IMPURE.split_whitespace().filter(uses).map(|name| format!("{file} uses {name}")));
        }
    }
    found
}

fn long_files(files: &Files) -> BTreeSet<String> {
    let long = files.iter().filter(|(_, text)| text.lines().count() > MAX_LINES);
    long.map(|(file, text)| format!("{file} has {} lines", text.lines().count())).collect()
}

fn types_with_one_name(files: &Files) -> BTreeSet<String> {
    let mut files_by_type = BTreeMap::<String, Vec<&str>>::new();
    for (file, text) in files {
        for name in Names::of(file, text).declared_types {
            files_by_type.entry(name).or_default().push(file);
        }
    }
    files_by_type.retain(|name, files| files.len() > 1 && !REPEATABLE_TYPES.contains(&name.as_str()));
    files_by_type.iter().map(|(name, files)| format!("{name} is in {}", files.join(" and "))).collect()
}

fn private_words(files: &Files) -> BTreeSet<String> {
    let is_private = |word: &str| {
        let mut endings = PRIVATE_WORDS.split(' ').filter_map(|private| word.strip_prefix(private));
        endings.any(|ending| ["", "s", "es", "d", "ed", "ing", "led", "ling"].contains(&ending))
    };
    let mut found = BTreeSet::new();
    for (file, text) in files {
        for name in Names::of(file, text).paths.iter().filter_map(|path| path.last()) {
            if snake_case(name).split('_').any(is_private) {
                found.insert(format!("{file} names {name}"));
            }
        }
    }
    found
}

fn snake_case(name: &str) -> String {
    let mut snake = String::new();
    for (previous, letter) in " ".chars().chain(name.chars()).zip(name.chars()) {
        if previous.is_lowercase() && letter.is_uppercase() {
            snake.push('_');
        }
        snake.push(letter.to_ascii_lowercase());
    }
    snake
}

/// The compiler checks the other dependencies: see `src/lib.rs`.
fn unused_dev_dependencies(files: &Files) -> BTreeSet<String> {
    let manifest: toml::Table = files["Cargo.toml"].parse().unwrap();
    let code = files.iter().filter(|(file, _)| file.ends_with(".rs"));
    let paths = code.flat_map(|(file, text)| Names::of(file, text).paths);
    let used = BTreeSet::from_iter(paths.filter(|path| path.len() > 1).map(|path| path[0].clone()));
    let names = manifest["dev-dependencies"].as_table().unwrap().keys();
    names
        .filter(|name| !used.contains(&name.replace('-', "_")))
        .map(|name| format!("{name} is unused"))
        .collect()
}

/// Asserts that `check` finds just `expected` in `sample`, and nothing in `real`.
#[track_caller]
fn assert_holds(
    check: fn(&Files) -> BTreeSet<String>,
    real: &Files,
    sample: &[(&str, &str)],
    expected: &[&str],
) {
    let sample = sample.iter().map(|&(file, text)| (file.into(), text.into())).collect();
    assert_eq!(Vec::from_iter(check(&sample)), expected, "in the sample");
    let found = Vec::from_iter(check(real));
    assert!(found.is_empty(), "\n{}", found.join("\n"));
}

fn source() -> Files {
    read(&["src"], &["rs"])
}

#[test]
fn each_folder_imports_only_those_before_it() {
    let sample = [
        ("src/event/json/a.rs", "use super::super::Record; use super::super::super::rule::Rule;"),
        ("src/gate/a.rs", "use crate::{rule::Rule, {kafka::{Log}}}; // crate::cli"),
        (
            "src/gate/b.rs",
            "fn f() { info!(\"crate::wire\", crate::cli::name()) } mod tests { use super::super::*; }",
        ),
        ("src/rule/mod.rs", "pub(crate) use super::store::Key; use crate::*;"),
        ("src/util.rs", ""),
        ("src/wire/a.rs", "use crate::{event::Record, wire::Error};"),
    ];
    let expected = [
        "src/event/json/a.rs imports rule",
        "src/gate/a.rs imports kafka",
        "src/gate/b.rs imports cli",
        "src/rule/mod.rs imports *",
        "src/rule/mod.rs imports store",
        "src/util.rs is in none of the known folders",
        "src/wire/a.rs imports event",
    ];
    assert_holds(imports_out_of_order, &source(), &sample, &expected);
}

#[test]
fn the_pure_folders_use_no_clock_randomness_or_io() {
    let sample = [
        ("src/engine/a.rs", "use std::{thread, time::{Duration, Instant}}; use rayon::prelude::*;"),
        ("src/gate/a.rs", "use crate::store::{State, Store, StoreError};"),
        ("src/rule/a.rs", "fn f() { let x: ::fastrand::Rng = chrono::Utc::now(); }"),
        ("src/store/a.rs", "use rocksdb::DB;"),
    ];
    let expected = [
        "src/engine/a.rs uses Instant",
        "src/engine/a.rs uses std::thread",
        "src/gate/a.rs uses store::Store",
        "src/rule/a.rs uses Utc::now",
        "src/rule/a.rs uses fastrand::",
    ];
    assert_holds(impure_code, &source(), &sample, &expected);
}

#[test]
fn no_source_file_is_too_long() {
    let extensions = ["rs", "js", "css", "html", "java", "cpp", "sh"];
    let files = read(&["src", "tests", "tools", "fuzz/src"], &extensions);
    let (longest, too_long) = ("\n".repeat(400), "\n".repeat(401));
    assert_holds(long_files, &files, &[("a.rs", &longest), ("b.rs", &too_long)], &["b.rs has 401 lines"]);
}

#[test]
fn no_two_types_share_a_name() {
    let shared = "struct Error; impl Iterator for Error { type Item = u8; }";
    let (first, second) = (format!("{shared} pub enum Key {{}}"), format!("{shared} type Key = u8;"));
    let sample = [("src/a.rs", first.as_str()), ("src/b.rs", &second)];
    assert_holds(types_with_one_name, &source(), &sample, &["Key is in src/a.rs and src/b.rs"]);
}

#[test]
fn no_identifier_holds_a_private_word() {
    let sample = [("src/a.rs", "struct LagBoard { strays: Dashboard } const MAX_STRETCH: u8 = 1; // patrol")];
    let expected = ["src/a.rs names LagBoard", "src/a.rs names MAX_STRETCH", "src/a.rs names strays"];
    assert_holds(private_words, &source(), &sample, &expected);
}

#[test]
fn every_dev_dependency_is_used() {
    let mut files = read(&["src", "tests", "tools"], &["rs"]);
    files.insert("Cargo.toml".into(), fs::read_to_string("Cargo.toml").unwrap());
    let sample = [("Cargo.toml", "[dev-dependencies]\na-b = '1'\nc = '1'"), ("tests/a.rs", "use a_b::c;")];
    assert_holds(unused_dev_dependencies, &files, &sample, &["c is unused"]);
}
