//! `config show`: the settings in effect.

use serde_json::Value;

use super::output::{printable, steers_terminal};
use super::{CliResult, Output, Settings};
use crate::settings::ListedSetting;

const EXAMPLE: &str = "\
Example:
  DEDUP_GATE_STATE__RETENTION=7d dedup-gate config show -c gate.toml";

#[derive(clap::Args)]
#[command(after_help = EXAMPLE)]
pub struct Args {
    #[command(subcommand)]
    action: ConfigCommand,
}

#[derive(clap::Subcommand)]
enum ConfigCommand {
    /// Print the settings in effect and where each came from, with secrets hidden
    #[command(after_help = EXAMPLE)]
    Show,
}

pub fn run(args: Args, settings: &Settings, output: &mut Output) -> CliResult {
    let ConfigCommand::Show = args.action;
    let shown = settings.list();
    if output.is_json() {
        return output.object(&nested(shown));
    }
    let mut open_table = "";
    for ListedSetting { table, name, value, source } in &shown {
        if table != open_table {
            output.line(format_args!("\n[{table}]"))?;
            open_table = table;
        }
        let name = if name.contains('.') { format!("\"{name}\"") } else { name.into() };
        output.line(match (value, source) {
            (Value::Null, _) => format!("# {name} is not set"),
            (_, None) => format!("{name} = {}", as_toml(value)),
            (_, Some(source)) => format!("{name} = {}  # {}", as_toml(value), printable(source)),
        })?;
    }
    Ok(())
}

/// JSON's strings, lists, numbers and booleans are TOML's too.
fn as_toml(value: &Value) -> String {
    let escape = |c| if steers_terminal(c) { format!("\\u{:04x}", u32::from(c)) } else { c.into() };
    value.to_string().chars().map(escape).collect()
}

fn nested(shown: Vec<ListedSetting>) -> Value {
    let mut root = Value::Null;
    for ListedSetting { table, name, value, .. } in shown {
        table.split_terminator('.').fold(&mut root, |parent, part| &mut parent[part])[name] = value;
    }
    root
}
