//! `loadstone scenario`: builds a plan by the published rules, runs it, and judges the result folder.

use std::path::Path;

use anyhow::anyhow;
use clap::Args;
use loadstone_engine::{Observer, Purpose, Run};
use loadstone_results::Entry;
use loadstone_results::folder::{Folder, replace};
use loadstone_results::summary::StageSummary;
use loadstone_rules::{Choices, Judgement, Mode, NOTICE, Planned, Queries, SUMMARY};

use crate::arguments::RunArguments;
use crate::console::{Console, print};
use crate::exit::Exit;
use crate::run::{check, conduct, dry_run, fresh_folder};

#[derive(Args)]
pub struct ScenarioArguments {
    #[command(flatten)]
    choices: Choices,
    #[command(flatten, next_help_heading = None::<&str>)]
    run: RunArguments,
}

pub fn command(arguments: &ScenarioArguments) -> anyhow::Result<Exit> {
    let planned = arguments.choices.settings()?.plan(arguments.run.plan()?, arguments.run.dry_run)?;
    let mut checked = check(planned.plan.clone())?;
    if arguments.run.dry_run {
        let exit = dry_run(&checked)?;
        planned.parameters().lines().for_each(|line| print(&format!("# {line}\n")));
        planned.notes().iter().for_each(|note| print(&format!("# {note}\n")));
        return Ok(exit);
    }
    let (out, first) = (checked.plan.client.out.get_or_insert_with(fresh_folder).clone(), checked.stages[0]);
    let by_the_rules = |run: &mut Run, console: &mut Console| {
        for note in planned.notes().iter().chain([&NOTICE.join(" ")]) {
            console.say(note);
            run.log(Entry::Note(note.clone()));
        }
        let mut next = Some(first);
        while let Some(stage) = next {
            let goes_on = run.stage(&stage, console).is_some_and(|ended| ended.stopped_by.is_planned());
            // A folder that cannot be read is reported when it is judged.
            let read = || Queries::read(&Folder::open(&out).ok()?).ok();
            next = (goes_on && planned.has_sequels())
                .then(read)
                .flatten()
                .and_then(|so_far| planned.sequel(&first, &so_far));
        }
    };
    let exit = conduct(checked, Purpose::Measure, by_the_rules, |summary| {
        summary.stages.iter().all(StageSummary::meets_objectives)
    })?;
    Ok(exit.max(judge(&planned, &out).unwrap_or_else(|error| Exit::Trouble.because(&error))))
}

fn judge(planned: &Planned, out: &Path) -> anyhow::Result<Exit> {
    let folder = Folder::open(out)?;
    let journal = folder.journal();
    let (Some(Entry::Run(run)), true) =
        (journal.first(), journal.iter().any(|entry| matches!(entry, Entry::StageBegan(_))))
    else {
        // No load was sent, and the run's own status says why.
        return Ok(Exit::Finished);
    };
    let queries = Queries::read(&folder)?;
    let judgement = Judgement::new(planned, &queries);
    let model = run.classes.first().map_or("", |class| &class.model);
    let summary = judgement.summary(&format!("{model} at {}", run.targets.join(", ")));
    print(&format!("\n{summary}"));
    replace(&out.join(SUMMARY), |file| Ok(file.write_all(summary.as_bytes())?))?;
    let missed = match planned.settings.mode {
        Mode::Performance => "the result is INVALID",
        Mode::Accuracy => {
            planned.write_outputs(&folder)?;
            "some samples have no output"
        }
    };
    let fault = judgement.faults().next();
    Ok(fault.map_or(Exit::Finished, |fault| Exit::GateMissed.because(&anyhow!("{missed}. {fault}"))))
}
