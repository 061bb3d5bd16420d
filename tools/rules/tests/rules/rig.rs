//! Plans a scenario from its arguments and a few files, and reads its summary.

use clap::Parser;
use loadstone_plan::Plan;
use loadstone_rules::{Choices, Planned};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten)]
    plan: Plan,
}

/// `files` are each an option and the content of the file that it names.
pub fn with_files(words: &str, files: &[(&str, &str)]) -> anyhow::Result<Planned> {
    let folder = tempfile::tempdir()?;
    let mut arguments = Vec::from_iter(["scenario"].into_iter().chain(words.split_whitespace()).map(String::from));
    for (option, content) in files {
        let path = folder.path().join(option);
        std::fs::write(&path, content)?;
        arguments.push(format!("--{option}={}", path.display()));
    }
    let Arguments { choices, plan } = Arguments::try_parse_from(arguments)?;
    choices.settings()?.plan(plan, true)
}

pub fn planned(words: &str, user_conf: &str) -> Planned {
    with_files(words, &[("user-conf", user_conf)]).unwrap()
}

#[track_caller]
pub fn field<'a>(summary: &'a str, label: &str) -> &'a str {
    let mut fields = summary.lines().filter_map(|line| line.split_once(':'));
    fields.find(|(own, _)| own.trim() == label).unwrap_or_else(|| panic!("no {label} in:\n{summary}")).1.trim()
}

#[track_caller]
pub fn assert_refused(outcome: anyhow::Result<Planned>, part: &str) {
    let message = format!("{:#}", outcome.err().expect("it was accepted"));
    assert!(message.contains(part), "`{part}` is not in: {message}");
}
