//! The command line, and the `LOADSTONE_*` variables that stand in for it.

use std::path::{Path, PathBuf};

use anyhow::bail;
use clap::builder::BoolishValueParser;
use clap::error::{ContextKind, ContextValue, ErrorKind};
use clap::{Arg, ArgAction, Args, CommandFactory, FromArgMatches, Parser};
use loadstone_plan::Plan;

/// A load generator for LLM servers whose numbers can be trusted at any rate
#[derive(Parser)]
#[command(name = "loadstone", version, max_term_width = 120)]
pub enum Command {
    /// Send load to a server and write a result folder
    #[command(after_help = RUN_HELP)]
    Run(Box<RunArguments>),
    /// Run a short sweep against the built-in mock, with no network
    Demo {
        /// The result folder [default: a new one in ./loadstone-results]
        #[arg(long, value_name = "DIR")]
        out: Option<PathBuf>,
    },
    /// Serve a mock LLM with known timings, and faults on request
    Mock(Box<loadstone_mock::Options>),
    /// Rebuild a result folder's summary from its records, also after a crash
    Report { dir: PathBuf },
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
    let command = Command::command().mut_subcommand("run", |run| run.mut_args(with_variable));
    command
        .try_get_matches()
        .and_then(|matches| Command::from_arg_matches(&matches))
        .unwrap_or_else(|error| without_secrets(error).exit())
}

fn with_variable(arg: Arg) -> Arg {
    let Some(long) = arg.get_long() else { return arg };
    let name = format!("LOADSTONE_{}", long.to_uppercase().replace('-', "_"));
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
    let culprit = error.get(ContextKind::InvalidArg).map(ToString::to_string).unwrap_or_default();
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
