//! Prints the summary that a scenario gives for times measured elsewhere, so that it can be set beside LoadGen's.
//!
//! It takes the rules' options of `loadstone scenario`, and on standard input a JSON array with
//! `[scheduled_ns, ttft_ns, latency_ns, tokens]` for each query.

use clap::Parser;
use loadstone_plan::{Length, Nanos, Plan};
use loadstone_rules::{Choices, Judgement, Queries, Query};

#[derive(Parser)]
struct Arguments {
    #[command(flatten)]
    choices: Choices,
}

fn main() -> anyhow::Result<()> {
    let mut plan = Plan::default();
    plan.traffic.output_tokens = Some(Length::fixed(1));
    let planned = Arguments::parse().choices.settings()?.plan(plan, true)?;
    let times: Vec<(i64, i64, i64, u32)> = serde_json::from_reader(std::io::stdin().lock())?;
    let answered = times.into_iter().map(|(scheduled, ttft, latency, tokens)| Query {
        scheduled: Nanos(scheduled),
        ttft: Nanos(ttft),
        latency: Nanos(latency),
        tokens,
    });
    let queries = Queries { answered: answered.collect(), ..Queries::default() };
    print!("{}", Judgement::new(&planned, &queries).summary("standard input"));
    Ok(())
}
