use loadstone_plan::Nanos;
use loadstone_results::summary::{Search, Step};
use loadstone_results::telemetry::Reading;
use loadstone_results::{Entry, Second};
use serde_json::{Value, json};

use crate::runs::{HOSTILE, Run, begin, end, failure, success};

fn charts(html: &str) -> Vec<Value> {
    let scripts = html.split("<script type=\"application/json\">").skip(1);
    scripts.map(|rest| serde_json::from_str(rest.split_once("</script>").unwrap().0).unwrap()).collect()
}

/// The line of that name in the chart with that title and scale of x.
fn line(html: &str, title: &str, scale: &str, name: &str) -> Option<Value> {
    let chart = charts(html).into_iter().find(|chart| chart["title"] == title && chart["x"]["scale"] == scale)?;
    chart["lines"].as_array()?.iter().find(|line| line["name"] == name).cloned()
}

fn assert_near(values: &Value, expected: &[f64]) {
    let values = Vec::from_iter(values.as_array().unwrap().iter().filter_map(Value::as_f64));
    let is_near = |(value, expected): (&f64, &f64)| (value - expected).abs() <= 0.01 * expected;
    assert!(values.len() == expected.len() && values.iter().zip(expected).all(is_near), "{values:?}, not {expected:?}");
}

#[test]
fn the_title_names_the_model_and_the_verdict_comes_before_the_figures() {
    let html = Run::two_stages("llama-3").report();
    assert!(html.contains("<title>llama-3 · loadstone</title>"));
    let order = ["<strong>Valid</strong>", "1 of 2", "TTFT at 2/s", "<h2>Timeline", ">http_500<", "By target", "<pre"];
    assert!(order.map(|text| html.find(text).expect(text)).is_sorted());
}

#[test]
fn latency_is_set_against_throughput_without_the_warm_up() {
    let html = Run::two_stages("m").report();
    let median = line(&html, "Time to first token", "linear", "p50").unwrap();
    assert_eq!((&median["x"], &median["labels"]), (&json!([11.0, 2.75]), &json!(["2/s", "8/s"])));
    assert_near(&median["y"], &[20.0, 500.0]);
}

#[test]
fn a_percentile_curve_ends_where_its_samples_do() {
    let html = Run::two_stages("m").report();
    for title in ["Time to first token", "Gap between chunks"] {
        let curve = line(&html, title, "percentile", "2/s").unwrap();
        assert_eq!(curve["labels"].as_array().unwrap().last().unwrap(), "p75");
        assert_near(&curve["y"], &[10.0, 10.0, 20.0, 20.0, 20.0, 30.0, 30.0, 30.0]);
    }
    assert_near(&line(&html, "Time to first token", "percentile", "8/s").unwrap()["y"], &[500.0; 5]);
}

#[test]
fn the_timeline_puts_each_event_in_its_second() {
    let html = Run::two_stages("m").report();
    let over_time = |title, name| line(&html, title, "time", name).unwrap();
    assert_near(&over_time("Requests", "sent")["x"], &[0.5, 1.5, 2.5, 3.5, 4.0, 5.5, 6.3, 6.6]);
    assert_eq!(over_time("Requests", "sent")["y"], json!([1.0, 1.0, 2.0, 1.0, null, 0.0, 0.0, null]));
    assert_near(&over_time("Errors", "failed")["y"], &[0.0, 0.0, 1.0, 0.0, 0.0, 0.0]);
    assert_near(&over_time("Output tokens", "output")["y"], &[11.0, 11.0, 11.0, 11.0, 0.0, 0.0]);
    assert_near(&over_time("Time to first token, from due", "p50")["y"], &[10.5, 20.5, 30.5, 40.5, 900.5, 500.5]);
    assert_near(&over_time("Gap between chunks", "p99")["y"], &[10.0, 20.0, 30.0, 40.0]);
}

#[test]
fn telemetry_shares_the_time_axis_and_what_is_missing_is_not_zero() {
    let run = Run::new("m", |recorder| {
        begin(recorder, 1.0, 10, 4);
        recorder.add_records(&[success(0, 10, 10.0)]);
        recorder.add_second(&Second { second: 3, ..Second::default() });
        for (at, seconds, queue) in [(12, 2.0, Some(6.0)), (13, 1.0, None), (14, 1.0, Some(0.0))] {
            let at_ns = (Nanos::SECOND * at).0;
            recorder.add_reading(&Reading { at_ns, seconds, queue, gpu_watts: Some(110.0), ..Reading::default() });
        }
        end(recorder);
    });
    let html = run.report();
    let waiting = line(&html, "Server: requests", "time", "waiting").unwrap();
    assert_eq!(waiting["y"], json!([6.0, 6.0, null, 0.0, null]));
    assert_eq!(waiting["x"], line(&html, "Requests", "time", "succeeded").unwrap()["x"]);
    assert_eq!(line(&html, "Server: requests", "time", "running"), None);
    assert_near(&line(&html, "GPU: power", "time", "total").unwrap()["y"], &[110.0; 4]);
    assert!(html.contains("<td>4.00</td><td>6.00</td><td>-</td><td>-</td>"), "waiting, and then running");
}

#[test]
fn a_search_leads_with_its_answer_and_charts_its_steps_by_load() {
    let run = Run::new("m", |recorder| {
        for (stage, rate) in [(0, 64.0), (1, 41.5)] {
            begin(recorder, rate, stage, 1);
            recorder.add_records(&[success(stage as u16, stage, rate as f32)]);
            end(recorder);
        }
        recorder.log(Entry::Search(Search {
            answer: "It holds up to 41.5/s.".into(),
            best_rate: Some(41.5),
            bracket: [Some(41.5), Some(64.0)],
            best_stage: Some(1),
            steps: [(false, "too slow"), (true, "in time")]
                .map(|(passed, words)| Step { passed, outcome: words.into() })
                .into(),
            ..Search::default()
        }));
    });
    let html = run.report();
    let order = ["It holds up to 41.5/s.", "Best rate", "missed at 64.0", "TTFT at 41.5/s", "too slow", "in time"];
    assert!(order.map(|text| html.find(text).expect(text)).is_sorted());
    assert_eq!(line(&html, "End to end", "linear", "p50").unwrap()["labels"], json!(["41.5/s", "64/s"]));
}

#[test]
fn hostile_text_opens_no_tag() {
    let (hostile, plain) = (Run::two_stages(HOSTILE).report(), Run::two_stages("m").report());
    assert_eq!(hostile.matches('<').count(), plain.matches('<').count());
    assert_eq!(hostile.matches('"').count(), plain.matches('"').count());
    assert!(hostile.contains("&#60;/script&#62;&#60;img"));
}

#[test]
fn a_refused_probe_gives_a_small_page_with_the_reason() {
    let html = Run::new("m", |recorder| recorder.log(Entry::Refused("It answered 401.".into()))).report();
    assert!(html.contains("<strong>Server failed</strong> No load was sent.") && html.contains("It answered 401."));
    assert!(!html.contains("<script"));
}

#[test]
fn a_failed_run_shows_its_errors_first_and_no_latency() {
    let run = Run::new("m", |recorder| {
        begin(recorder, 1.0, 0, 2);
        recorder.add_records(&[failure(0), failure(1)]);
        end(recorder);
    });
    let html = run.report();
    assert!(html.contains("<strong>Server failed</strong>") && html.contains("100.0% of 2"));
    assert_eq!(html.find("<h2>"), html.find("<h2>Errors"));
    assert!(!html.contains("TTFT"));
}

#[test]
fn killed_and_empty_runs_get_a_report() {
    let killed = Run::killed("m", |mut recorder| {
        begin(&mut recorder, 1.0, 0, 3600);
        recorder.add_records(&[success(0, 0, 10.0)]);
        recorder.flush();
    });
    let html = killed.report();
    assert!(html.contains("<strong>Partial</strong>"));
    assert_near(&line(&html, "Time to first token, from due", "time", "p50").unwrap()["y"], &[10.5]);

    let empty = Run::new("m", |recorder| {
        begin(recorder, 0.01, 0, 1);
        end(recorder);
    });
    assert!(empty.report().contains("none was measured"));
}

#[test]
fn a_day_in_a_hundred_stages_stays_under_three_megabytes() {
    let run = Run::new("m", |recorder| {
        for stage in 0..100 {
            let start = i64::from(stage) * 864;
            begin(recorder, f64::from(stage + 1), start, 864);
            recorder.add_records(&Vec::from_iter((0..108).map(|step| success(stage, start + step * 8, 10.0))));
            recorder.add_second(&Second { stage, second: 863, ..Second::default() });
            end(recorder);
        }
    });
    let html = run.report();
    assert!(html.len() < 3_000_000, "{} bytes", html.len());
    let hours = line(&html, "Requests", "time", "succeeded").unwrap()["x"].take();
    assert_eq!((hours.as_array().unwrap().len(), &hours[599]), (600, &json!(24.0)));
}
