//! The command line, and the `LOADSTONE_*` variables that stand in for it.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser};
use loadstone_plan::Plan;

use crate::outputs::{CompareArguments, ExportArguments};
use crate::search::{SearchArguments, SweepArguments};

/// A load generator for LLM servers whose numbers can be trusted at any rate
#[derive(Parser)]
#[command(name = "loadstone", version, max_term_width = 120)]
pub enum Command {
    /// Send load to a server and write a result folder
    #[command(after_help = RUN_HELP)]
    Run(Box<RunArguments>),
    /// Run Offline, Server or SingleStream by the published scenario rules, and say if the run is VALID
    Scenario(Box<crate::scenario::ScenarioArguments>),
    /// Find the highest rate, or concurrency, that meets the objectives. --duration is for each step
    Search(Box<SearchArguments>),
    /// Run rates from one request at a time up to saturation, and mark the knee
    Sweep(Box<SweepArguments>),
    /// Run a short sweep against the built-in mock, with no network
    Demo {
        /// The result folder [default: a new one in ./loadstone-results]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Serve a mock LLM with known timings, and faults on request
    Mock(Box<loadstone_mock::Options>),
    /// Rebuild a result folder's summary and report from its records, also after a crash
    Report { dir: PathBuf },
    /// Write a result in another format
    Export(ExportArguments),
    /// Set runs side by side, and exit with 4 on a regression
    Compare(CompareArguments),
    /// Print the JSON Schema of plan files
    Schema,
}

const RUN_HELP: &str = "\
Each option is also a variable (--api-key is LOADSTONE_API_KEY) and a key of the plan file (api_key).

Example:
  loadstone run --url http://localhost:8000 --scenario 'D(512,128)' --rate 1,2,4 --duration 60s";

#[derive(Args)]
pub struct RunArguments {
    /// A plan file. Flags override it
    #[arg(value_name = "PLAN.yaml")]
    file: Option<PathBuf>,
    /// Check the input and print the plan, with no network and no tokenizer
    #[arg(long)]
    pub dry_run: bool,
    #[command(flatten)]
    flags: Plan,
}

impl RunArguments {
    pub fn plan(&self) -> anyhow::Result<Plan> {
        let mut flags = self.flags.clone();
        flags.anchor_paths(&std::env::current_dir().unwrap_or_default());
        match self.file.as_deref() {
            None => Ok(flags),
            Some(file) if !flags.traffic.headers.is_empty() && !looks_like_a_plan(file) => {
                bail!(
                    "an argument is neither an option nor a plan file; if it is part of a --header, put that in quotes"
                )
            }
            Some(file) => Plan::from_file(file)?.overridden_by(&flags),
        }
    }
}

fn looks_like_a_plan(file: &Path) -> bool {
    file.exists() || file.extension().is_some_and(|extension| extension == "yaml" || extension == "yml")
}

/// Exits with 2 on a usage error.
pub fn parse() -> Command {
    // Every command that sends load takes `run`'s options, of which --url is one.
    let sends_load = |command: &clap::Command| command.get_arguments().any(|arg| arg.get_id() == "url");
    let command =
        Command::command().mut_subcommands(|sub| if sends_load(&sub) { sub.mut_args(with_variable) } else { sub });
    command
        .try_get_matches()
        .and_then(|matches| Command::from_arg_matches(&matches))
        .unwrap_or_else(|error| without_secrets(naming_the_variable(error)).exit())
}

fn variable(long_flag: &str) -> String {
    format!("LOADSTONE_{}", long_flag.to_uppercase().replace('-', "_"))
}

/// The flag that an error is about, as in `--rate <RATE>`.
fn culprit(error: &clap::Error) -> String {
    error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default()
}

/// clap blames the flag for a variable's value, and in a pod there may be no command line to look at.
fn naming_the_variable(mut error: clap::Error) -> clap::Error {
    let culprit = culprit(&error);
    let flag = culprit.split(' ').next().unwrap_or_default();
    let (name, typed) = (
        variable(flag.trim_start_matches('-')),
        std::env::args_os().any(|word| word.to_string_lossy().starts_with(flag)),
    );
    if !typed && std::env::var_os(&name).is_some() {
        error.insert(ContextKind::InvalidArg, ContextValue::String(format!("{culprit}', set by '{name}")));
    }
    error
}

fn with_variable(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let name = variable(long);
    let arg = match arg.get_action() {
        ArgAction::SetTrue => arg.value_parser(BoolishValueParser::new()),
        // So that `--rate -5` is told what is wrong with it.
        _ => arg.allow_negative_numbers(true),
    };
    // A manifest leaves a variable empty to say that it is not set.
    if std::env::var_os(&name).is_some_and(|value| value.is_empty()) { arg } else { arg.env(name).hide_env(true) }
}

/// clap quotes what it cannot parse, which may be a key: after a misspelt flag, or in a header without quotes.
fn without_secrets(mut error: clap::Error) -> clap::Error {
    let culprit = culprit(&error);
    let hidden = ContextValue::String("[not shown]".into());
    if error.kind() == ErrorKind::UnknownArgument && (!culprit.starts_with('-') || culprit.contains([' ', '=', ':'])) {
        error.insert(ContextKind::InvalidArg, hidden);
        error.remove(ContextKind::Suggested);
    } else if ["--header", "--extra-body"].iter().any(|flag| culprit.starts_with(flag))
        && error.kind() == ErrorKind::ValueValidation
    {
        error.insert(ContextKind::InvalidValue, hidden);
    }
    error
}
