//! Result folders to test on.

use std::path::{Path, PathBuf};

use loadstone_plan::{Arrival, Nanos, Phase, Shape, Stage};
use loadstone_protocol::FailureKind;
use loadstone_report::export::{Format, export};
use loadstone_results::folder::{Folder, REPORT, Recorder, TELEMETRY};
use loadstone_results::{
    ClassInfo, Distribution, Entry, FORMAT, Millis, Outcome, Record, RunInfo, Second, StageEnd, StageStart, Stop,
};
use tempfile::TempDir;

pub const HOSTILE: &str = "=1+1\"'</script><img src=x onerror=alert(1)>|`*a*`[b](c)&amp;\u{1}\n# d";

pub struct Run(TempDir);

impl Run {
    /// `text` names the model and a class, and is in the plan. The run is killed once `record` returns.
    pub fn killed(text: &str, record: impl FnOnce(Recorder)) -> Run {
        let class = |name: &str| ClassInfo { name: name.into(), model: text.into(), ..ClassInfo::default() };
        let info = RunInfo {
            format: FORMAT,
            started_at: "2027-01-02T03:04:05Z".parse().unwrap(),
            targets: vec!["http://a/v1".into(), "http://b/v1".into()],
            classes: vec![class("plain"), class(text)],
            objectives: vec!["ttft.p50=35ms".parse().unwrap()],
            max_error_rate: 0.5,
            ..RunInfo::default()
        };
        let folder = TempDir::new().unwrap();
        record(Recorder::create(folder.path(), info, &format!("model: ```\n{text}"), &[TELEMETRY]).unwrap());
        Run(folder)
    }

    pub fn new(text: &str, record: impl FnOnce(&mut Recorder)) -> Run {
        Run::killed(text, |mut recorder| {
            record(&mut recorder);
            assert!(recorder.finish(None).1.is_none());
        })
    }

    /// Two stages of 4 s, from 1 s and from 6 s. The first has TTFTs of 10, 20, 30 and 40 ms, one in each second,
    /// and an error that says `text`. The second has a request in its warm-up, and one with a TTFT of 500 ms.
    pub fn two_stages(text: &str) -> Run {
        Run::new(text, |recorder| {
            begin(recorder, 2.0, 1, 4);
            for (second, ttft) in (0..).zip([10, 20, 30, 40]) {
                recorder.add_records(&[Record { class: 1, target: 1, ..success(0, 1 + second, ttft as f32) }]);
                let mut gaps = Distribution::default();
                gaps.add(Nanos::millis(ttft));
                let (second, sent) = (second as u32, if second == 2 { 2 } else { 1 });
                recorder.add_second(&Second {
                    second,
                    sent,
                    chunks: 11,
                    peak_in_flight: sent,
                    gaps,
                    ..Second::default()
                });
            }
            recorder.add_records(&[failure(3)]);
            recorder.log(Entry::Example { kind: "http_500".into(), message: text.into() });
            recorder.log(Entry::Note(text.into()));
            end(recorder);
            begin(recorder, 8.0, 6, 4);
            recorder.add_records(&[Record { phase: Phase::Warmup, ..success(1, 6, 900.0) }, success(1, 7, 500.0)]);
            end(recorder);
        })
    }

    pub fn path(&self) -> &Path {
        self.0.path()
    }

    pub fn report(&self) -> String {
        let folder = Folder::open(self.path()).unwrap();
        loadstone_report::write_report(&folder, &folder.summarize().unwrap()).unwrap();
        std::fs::read_to_string(self.path().join(REPORT)).unwrap()
    }

    pub fn export_to(&self, format: Format, out: Option<&Path>) -> anyhow::Result<Vec<PathBuf>> {
        let folder = Folder::open(self.path())?;
        export(&folder, &folder.summarize()?, format, out)
    }

    pub fn export(&self, format: Format) -> Vec<PathBuf> {
        self.export_to(format, None).unwrap()
    }
}

pub fn begin(recorder: &mut Recorder, rate: f64, start_second: i64, seconds: i64) {
    let shape = Shape::Rate { rate, ramp_to: None, arrival: Arrival::Poisson, burst: 1 };
    let load = Stage { duration: Some(Nanos::SECOND * seconds), ..Stage::of(shape) };
    let start_ns = (Nanos::SECOND * start_second).0;
    recorder.log(Entry::StageBegan(StageStart { load, requested_rate: Some(rate), start_ns, workers: 1 }));
}

pub fn end(recorder: &mut Recorder) {
    recorder.log(Entry::StageEnded(StageEnd { stopped_by: Stop::Duration, ..StageEnd::default() }));
}

/// Sent 0.5 ms late, with 11 tokens that are 10 ms apart.
pub fn success(stage: u16, second: i64, ttft: f32) -> Record {
    Record {
        stage,
        due: Nanos::SECOND * second,
        schedule_delay: Some(Millis(0.5)),
        ttft: Some(Millis(ttft)),
        e2e: Some(Millis(ttft + 100.0)),
        total: Millis(ttft + 100.5),
        prompt_tokens: 7,
        input_tokens: Some(9),
        output_tokens: 11,
        chunks: 11,
        ..Record::default()
    }
}

pub fn failure(second: i64) -> Record {
    Record {
        outcome: Outcome::Failed,
        error: Some(FailureKind::Http),
        status: Some(500),
        due: Nanos::SECOND * second,
        schedule_delay: Some(Millis(0.5)),
        total: Millis(2.0),
        prompt_tokens: 7,
        ..Record::default()
    }
}
