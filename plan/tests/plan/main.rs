//! Plans as users give them: as flags, as files, or both.

mod endpoints;
mod files;
mod overriding;
mod refusals;
mod secrets;
mod values;

use clap::{Args, Command, FromArgMatches};
use loadstone_plan::{Checked, Plan};

/// Three lines that make a valid plan.
const BASE: &str = "url: http://localhost:8000\nscenario: D(8,4)\nrate: 5\n";

fn parse_flags<'a>(flags: impl IntoIterator<Item = &'a str>) -> anyhow::Result<Plan> {
    let matches = Plan::augment_args(Command::new("run").no_binary_name(true)).try_get_matches_from(flags)?;
    Ok(Plan::from_arg_matches(&matches)?)
}

fn check(yaml: &str, flags: &[&str]) -> anyhow::Result<Checked> {
    Plan::from_yaml(yaml)?.overridden_by(&parse_flags(flags.iter().copied())?)?.check(1)
}

fn refusal<T>(outcome: anyhow::Result<T>) -> String {
    format!("{:#}", outcome.err().expect("it was accepted"))
}

#[track_caller]
fn assert_says(message: &str, parts: &[&str]) {
    for part in parts {
        assert!(message.contains(part), "`{part}` is not in: {message}");
    }
}
