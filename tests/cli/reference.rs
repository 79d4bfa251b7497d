//! The reference pages and the shipped files are true to the code.

use std::collections::{BTreeMap, BTreeSet};
use std::fs::{self, File};
use std::process::Command;

use dedup_gate::cli::{Settings, definition};
use dedup_gate::kafka::properties;
use serde_json::Value;

use crate::http::{Server, lag};
use crate::support::Process;
use crate::{effective, file};

fn path(name: &str) -> String {
    format!("{}/{name}", env!("CARGO_MANIFEST_DIR"))
}

fn read(name: &str) -> String {
    fs::read_to_string(path(name)).unwrap()
}

fn section(page: &str, heading: &str) -> String {
    let page = read(page);
    let (_, rest) = page.split_once(&format!("\n## {heading}\n")).expect(heading);
    rest.split("\n## ").next().unwrap().into()
}

/// The first two cells of each table row that starts with code.
fn table(section: &str) -> BTreeMap<String, String> {
    let cells = |line: &str| {
        let mut cells = line.split('|').skip(1).map(|cell| cell.trim().trim_matches('`').to_owned());
        (cells.next().unwrap(), cells.next().unwrap())
    };
    section.lines().filter(|line| line.starts_with("| `")).map(cells).collect()
}

fn code_words(text: &str) -> BTreeSet<&str> {
    text.split('`').skip(1).step_by(2).collect()
}

/// Every command and subcommand, with the name of the command that it is or belongs to.
fn commands() -> Vec<(String, clap::Command)> {
    let with_children = |command: &clap::Command| {
        let family = command.get_subcommands().chain([command]);
        family.map(|member| (command.get_name().to_owned(), member.clone())).collect::<Vec<_>>()
    };
    definition().get_subcommands().flat_map(with_children).collect()
}

#[track_caller]
fn assert_examples_parse(text: &str) {
    let examples: Vec<_> = (text.lines().filter(|line| !line.contains('`')))
        .filter_map(|line| line.split_once("dedup-gate ")?.1.split([')', '>']).next())
        .collect();
    assert!(!examples.is_empty(), "no example in {text}");
    for example in examples {
        let words = ["dedup-gate"].into_iter().chain(example.split_whitespace());
        definition().try_get_matches_from(words).expect(example);
    }
}

#[test]
fn the_settings_page_has_every_key_with_its_default() {
    let documented = table(&section("docs/settings.md", "Reference"));
    let shown = Settings::default().list();
    let keys: BTreeSet<_> = shown.iter().map(|setting| setting.key()).collect();
    assert_eq!(documented.keys().cloned().collect::<BTreeSet<_>>(), keys);
    for setting in shown.iter().filter(|setting| setting.key() != "threads") {
        match documented[&setting.key()].as_str() {
            "required" | "none" => {
                assert!(setting.value.as_array().map_or(setting.value.is_null(), Vec::is_empty))
            }
            default => assert_eq!(default, setting.value.to_string(), "{}", setting.key()),
        }
    }
}

#[test]
fn the_settings_page_lists_the_refused_properties() {
    let section = section("docs/settings.md", "librdkafka properties");
    let mut listed = code_words(section.split_once("| Refused |").unwrap().1);
    assert!(listed.remove("kafka.brokers"));
    assert_eq!(listed, properties::reserved().collect());
}

#[test]
fn the_security_page_lists_the_supported_properties() {
    let section = section("docs/security.md", "Supported properties");
    assert_eq!(
        code_words(section.split_once("| Properties |").unwrap().1),
        properties::for_security().collect()
    );
}

#[test]
fn the_example_file_has_every_key_and_true_defaults() {
    let example = read("config/dedup-gate.toml");
    let with_lines_enabled = |enable: &dyn Fn(&str) -> bool| {
        let is_setting = |rest: &&str| rest.starts_with(|c| c != ' ') && enable(rest);
        let lines = example.lines().map(|line| line.strip_prefix('#').filter(is_setting).unwrap_or(line));
        file(
            lines
                .collect::<Vec<_>>()
                .join("\n")
                .replace("\ntoken_file = ", "\ntoken = ")
                .replace("\npassword_file = ", "\npassword = ")
                .replace("_file\" = ", "\" = "),
        )
    };
    let defaults = with_lines_enabled(&|line| !line.ends_with("# example"));
    assert_eq!(effective(&["-c", &defaults], &[]), effective(&["-c", &path("config/dedup-gate.toml")], &[]));

    // The ways to log in exclude each other, for Kafka and for the schema registry. A preset excludes
    // the rest of the rule.
    let left_out: [&[&str]; 3] = [
        &["oauth_token_command", "\"sasl.", "registry-token", "preset = "],
        &["oauth_token_file", "\"sasl.", "registry-token", "preset = "],
        &[
            "oauth_token_file",
            "oauth_token_command",
            "username = ",
            "registry-password",
            "time_zone = ",
            "hash_from = ",
        ],
    ];
    let unset = |left_out: &[&str]| {
        let enabled = with_lines_enabled(&|line| !left_out.iter().any(|other| line.contains(other)));
        let shown = crate::show(&["-c", &enabled], &[]).assert(0, &[]).stdout;
        let from_elsewhere =
            |line: &&str| !(line.is_empty() || line.starts_with('[') || line.contains("gate.toml, line"));
        BTreeSet::from_iter(shown.lines().filter(from_elsewhere).map(String::from))
    };
    let never_set = left_out.into_iter().map(unset).reduce(|all, next| &all & &next);
    assert_eq!(never_set, Some(BTreeSet::new()));
}

#[test]
fn the_security_examples_load() {
    let section = section("docs/security.md", "Connecting to Kafka");
    let examples: Vec<_> =
        section.split("```toml").skip(1).map(|rest| rest.split("```").next().unwrap()).collect();
    let (local_tokens, examples): (Vec<_>, Vec<_>) =
        examples.into_iter().partition(|it| it.contains("[kafka]"));
    assert_eq!((local_tokens.len(), examples.len()), (1, 3));
    assert_eq!(effective(&["-c", &file(local_tokens[0])], &[])["kafka"]["oauth_token_command"], "<hidden>");
    for example in examples {
        let toml = format!("[kafka.properties]{}", example.replace("_file\"", "\""));
        assert!(effective(&["-c", &file(toml)], &[])["kafka"]["properties"]["security.protocol"].is_string());
    }
}

#[test]
fn the_container_settings_load() {
    let manifest = read("docker/kubernetes.yml");
    let toml = manifest.split_once("dedup-gate.toml: |").unwrap().1.split("---").next().unwrap();
    assert_eq!(effective(&["-c", &file(toml)], &[])["input"]["topic"], "orders.raw");

    let text = read("docker/compose.yml").replace("${GATE_TOKEN:-}", "token") + &read("docker/Dockerfile");
    let lines = text.lines().map(|line| line.trim().trim_start_matches("ENV "));
    let variables: Vec<_> = (lines.filter(|line| line.starts_with("DEDUP_GATE_")))
        .map(|line| line.split_once(": ").or(line.split_once('=')).unwrap())
        .collect();
    let settings = effective(&[], &variables);
    assert_eq!(
        (&settings["output"]["topic"], &settings["http"]["listen"]),
        (&Value::from("orders.clean"), &Value::from("0.0.0.0:9464"))
    );
}

#[test]
fn every_command_has_help_with_an_example_that_parses() {
    definition().debug_assert();
    for (name, command) in commands() {
        assert_examples_parse(&command.get_after_help().expect(&name).to_string());
    }
}

#[test]
fn the_commands_page_has_every_command_and_flag() {
    let shared = section("docs/commands.md", "Flags");
    let mut known = BTreeSet::new();
    for (name, command) in commands() {
        let own = section("docs/commands.md", &name);
        assert_examples_parse(&own);
        assert!(own.contains(command.get_name()));
        for argument in command.get_arguments() {
            let short = argument.get_short().map(|short| format!("-{short}"));
            for flag in argument.get_long().map(|long| format!("--{long}")).into_iter().chain(short) {
                assert!(
                    [&shared, &own].iter().any(|text| text.contains(&format!("`{flag}`"))),
                    "{name} {flag}"
                );
                known.insert(flag);
            }
        }
    }
    let page = read("docs/commands.md");
    let invented =
        code_words(&page).into_iter().find(|word| word.starts_with("--") && !known.contains(*word));
    assert_eq!(invented, None);
}

/// Each metric as `name{labels}`, with its type.
fn metrics_in(scrape: &str) -> BTreeMap<String, String> {
    let describe = |family: &str| {
        let mut lines = family.lines();
        let (name, kind) = lines.next().unwrap().split_once(' ').unwrap();
        let pairs = lines.next().unwrap().split(['{', '}']).nth(1).unwrap().split(',');
        let mut labels: BTreeSet<_> = pairs.map(|pair| pair.split('=').next().unwrap()).collect();
        assert!(labels.remove("component"), "{name}");
        labels.remove("le");
        (format!("{name}{{{}}}", Vec::from_iter(labels).join(",")).replace("{}", ""), kind.to_owned())
    };
    scrape.split("# TYPE dedup_gate_").skip(1).map(describe).collect()
}

fn first_scrape() -> String {
    let server = Server::start();
    server.observer.lag(&[lag(0, 0)]);
    server.get("/metrics").body
}

#[test]
fn the_metrics_page_has_every_metric_and_all_exist_from_the_start() {
    assert_eq!(table(&section("docs/metrics.md", "Metrics")), metrics_in(&first_scrape()));
}

#[test]
fn promtool_finds_no_fault_in_the_metrics() {
    let scrape = File::open(file(first_scrape())).unwrap();
    let output =
        Command::new("promtool").args(["check", "metrics"]).stdin(scrape).output().expect("promtool");
    assert!(output.status.success(), "{output:?}");
}

#[test]
fn every_alert_is_documented_and_passes_its_test() {
    let (rules, cases) = (read("config/alerts.yml"), read("config/alerts.test.yml"));
    let alerts: BTreeSet<_> =
        rules.lines().filter_map(|line| line.trim().strip_prefix("- alert: ")).collect();
    let documented = table(&section("docs/metrics.md", "Alerts and dashboard"));
    assert_eq!(documented.keys().map(String::as_str).collect::<BTreeSet<_>>(), alerts);
    assert_eq!(alerts.iter().find(|alert| !cases.contains(&format!("\"{alert}\""))), None);
    Process::run(Command::new("promtool").args(["test", "rules", &path("config/alerts.test.yml")]))
        .assert(0, &[]);
}
