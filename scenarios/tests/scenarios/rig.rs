//! Builds a workload from a few lines of a plan, and reads what it sends.

use loadstone_plan::{Nanos, Plan, Shard, Stage};
use loadstone_scenarios::{Arrivals, Composed, Conversation, Opening, Workload};
use serde_json::Value;

pub struct Rig {
    pub workload: Workload,
    pub stages: Vec<Stage>,
}

pub struct Request {
    pub body: Value,
    pub composed: Composed,
}

impl Rig {
    /// `options` are the inside of a YAML mapping in braces. `files` lie beside the plan.
    pub fn try_new(options: &str, files: &[(&str, &str)]) -> anyhow::Result<Rig> {
        let folder = tempfile::tempdir()?;
        let yaml = format!("{{url: 'http://localhost', {options}}}");
        for (name, text) in files.iter().chain(&[("plan.yaml", yaml.as_str())]) {
            std::fs::write(folder.path().join(name), text)?;
        }
        Rig::of(Plan::from_file(&folder.path().join("plan.yaml"))?)
    }

    pub fn of(plan: Plan) -> anyhow::Result<Rig> {
        let checked = plan.check(1)?;
        Ok(Rig { workload: Workload::load(&checked)?, stages: checked.stages })
    }

    pub fn new(options: &str) -> Rig {
        Rig::try_new(options, &[]).unwrap()
    }

    pub fn part(&self, stage: u16, part: Shard) -> Arrivals<'_> {
        Arrivals::new(&self.workload, stage, &self.stages[usize::from(stage)], part)
    }

    pub fn arrivals(&self) -> Vec<(Nanos, Opening)> {
        self.part(0, Shard::default()).collect()
    }

    /// Every body that a test sees is checked to be JSON here.
    pub fn compose(&self, conversation: &Conversation) -> Request {
        let mut bytes = Vec::new();
        let composed = self.workload.compose(conversation, &mut bytes);
        Request { body: serde_json::from_slice(&bytes).unwrap(), composed }
    }

    /// The first request of each conversation, over all stages.
    pub fn requests(&self) -> Vec<Request> {
        let arrivals = (0..self.stages.len() as u16).flat_map(|stage| self.part(stage, Shard::default()));
        arrivals.map(|(_, opening)| self.compose(&Conversation::new(opening))).collect()
    }

    /// As if the probe had found that the server adds `overhead` tokens.
    pub fn probed(mut self, overhead: Option<u32>) -> anyhow::Result<Rig> {
        self.workload.adapt(0, self.workload.class(0).settings.clone(), overhead)?;
        Ok(self)
    }
}

impl Request {
    /// The prompt, the documents, or the text of each message.
    pub fn texts(&self) -> Vec<&str> {
        let parts = ["system", "prompt", "messages", "input", "documents"].map(|key| &self.body[key]);
        let items =
            parts.into_iter().flat_map(|part| part.as_array().map_or(std::slice::from_ref(part), Vec::as_slice));
        items.filter_map(|item| item.get("content").unwrap_or(item).as_str()).collect()
    }

    /// Without a tokenizer, these are the tokens.
    pub fn words(&self) -> Vec<&str> {
        self.texts().into_iter().flat_map(str::split_whitespace).collect()
    }

    pub fn words_shared_with(&self, other: &Request) -> usize {
        self.words().into_iter().zip(other.words()).take_while(|(ours, theirs)| ours == theirs).count()
    }
}

pub fn distinct<T: Ord>(items: impl IntoIterator<Item = T>) -> usize {
    std::collections::BTreeSet::from_iter(items).len()
}

#[track_caller]
pub fn assert_refused(outcome: anyhow::Result<Rig>, part: &str) {
    let message = format!("{:#}", outcome.err().expect("it was accepted"));
    assert!(message.contains(part), "`{part}` is not in: {message}");
}
