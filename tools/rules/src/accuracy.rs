//! Accuracy mode's file: each sample's output beside its reference, for another tool to score.

use std::collections::HashMap;

use loadstone_results::Outcome;
use loadstone_results::folder::{Folder, REPLIES, json_lines, replace};
use serde::Deserialize;
use serde_json::json;

use crate::Planned;

pub const OUTPUTS: &str = "accuracy.jsonl";

#[derive(Deserialize)]
struct Reply {
    conversation: i64,
    answer: String,
    other_output: String,
}

impl Planned {
    /// A line for each sample, in the dataset's order. One that was not answered has a null output.
    pub fn write_outputs(&self, folder: &Folder) -> anyhow::Result<()> {
        let mut token_counts = HashMap::new();
        for batch in folder.records()? {
            let answered = batch?.into_iter().filter(|record| record.outcome == Outcome::Succeeded);
            token_counts.extend(answered.map(|record| (record.conversation, record.output_tokens)));
        }
        let replies = json_lines::<Reply>(&folder.path().join(REPLIES))?
            .map(|reply| reply.map(|reply| (reply.conversation, reply)))
            .collect::<anyhow::Result<HashMap<_, _>>>()?;
        replace(&folder.path().join(OUTPUTS), |file| {
            // The rows are sent in order, so a conversation's number is its row's place among them.
            for (conversation, row) in (0..).zip(&self.rows) {
                let token_count = token_counts.get(&conversation);
                let reply = token_count.and(replies.get(&conversation));
                let line = json!({
                    "sample_index": row.number,
                    "output": reply.map(|reply| &reply.answer),
                    "other_output": reply.map(|reply| &reply.other_output),
                    "token_count": token_count,
                    "reference": row.reference,
                });
                writeln!(file, "{line}")?;
            }
            Ok(())
        })
    }
}
