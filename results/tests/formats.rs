//! A folder of each released format, which every later version must open whole.

use std::path::Path;

use loadstone_results::folder::{Folder, JOURNAL, PLAN, RECORDS, SERIES, SUMMARY};
use loadstone_results::{Summary, Verdict};
use serde_json::Value;

const FORMAT_1: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/format-1");

fn read(name: &str) -> Vec<u8> {
    std::fs::read(Path::new(FORMAT_1).join(name)).unwrap()
}

#[test]
fn a_format_1_folder_rebuilds_the_figures_that_it_was_written_with() {
    let written: Value = serde_json::from_slice(&read(SUMMARY)).unwrap();
    let rebuilt = serde_json::to_value(Folder::open(FORMAT_1.as_ref()).unwrap().summarize().unwrap()).unwrap();
    for stage in 0..2 {
        for key in ["requests", "errors", "rate", "peak_in_flight", "tokens", "ms", "slo", "classes", "turns", "server"]
        {
            assert_eq!(rebuilt["stages"][stage][key], written["stages"][stage][key], "{key}");
        }
        assert_eq!(rebuilt["stages"][stage]["requests"]["scheduled"], 12);
    }
    let plan = loadstone_plan::Plan::from_file(&Path::new(FORMAT_1).join(PLAN)).unwrap().check(0).unwrap();
    assert_eq!((plan.seed, plan.classes.len(), plan.stages.len()), (1, 2, 2));
}

/// The folder with one file cut or changed.
fn damaged(name: &str, damage: impl Fn(Vec<u8>) -> Vec<u8>) -> anyhow::Result<Summary> {
    let folder = tempfile::tempdir().unwrap();
    for file in [JOURNAL, RECORDS, SERIES] {
        std::fs::write(folder.path().join(file), if file == name { damage(read(file)) } else { read(file) }).unwrap();
    }
    Folder::open(folder.path())?.summarize()
}

#[test]
fn records_cut_at_any_byte_give_a_partial_result_and_never_a_whole_one() {
    // The last eight bytes only mark the end of the stream.
    for cut in (0..read(RECORDS).len() - 8).step_by(97) {
        let summary = damaged(RECORDS, |bytes| bytes[..cut].to_vec()).unwrap();
        assert_eq!(summary.verdict, Verdict::Partial, "cut at {cut}");
    }
}

#[test]
fn a_folder_from_a_later_version_is_refused_by_name() {
    let later =
        |journal| String::from_utf8(journal).unwrap().replacen(r#""format":1"#, r#""format":2"#, 1).into_bytes();
    assert!(damaged(JOURNAL, later).unwrap_err().to_string().contains("format 2"));
}
