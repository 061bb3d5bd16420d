//! The dashboard and the plain lines.

use std::io::{self, Read};
use std::sync::Arc;

use loadstone_live::{Dashboard, Screen, Snapshot};
use loadstone_plan::{Arrival, Nanos, Shape, Stage};
use loadstone_results::summary::{ErrorCount, Requests};
use loadstone_results::telemetry::Reading;
use loadstone_results::{Glance, Second};
use ratatui_core::backend::TestBackend;
use ratatui_core::terminal::Terminal;

pub fn midway() -> Snapshot {
    let shape = Shape::Rate { rate: 100.0, ramp_to: None, arrival: Arrival::default(), burst: 1 };
    let mut now = Snapshot::new(1, Stage { duration: Some(Nanos::millis(30_000)), ..Stage::of(shape) }, Some(100.0));
    for (sent, in_flight) in [(90, 10), (100, 20), (104, 31)] {
        now.add_second(&Second { sent, in_flight, longest_pause_ms: 0.4, ..Second::default() });
    }
    let example = "The queue is full,\x1b[2J so this request was turned away.".into();
    let glance = Glance {
        requests: Requests { scheduled: 1192, succeeded: 1180, failed: 12, ..Requests::default() },
        output_tokens: 24_000,
        ttft: Some([50, 250].map(Nanos::millis)),
        itl: Some([10, 12].map(Nanos::millis)),
        e2e: Some([900, 1500].map(Nanos::millis)),
        lateness: Some([5, 30].map(Nanos::micros)),
        uncertainty: Some([0, 10].map(Nanos::micros)),
        errors: vec![ErrorCount { kind: "http_503".into(), count: 12, example }],
    };
    let server = Reading { queue: Some(3.0), running: Some(28.0), gpu_watts: Some(310.0), ..Reading::default() };
    Snapshot { stages: Some(4), elapsed: Nanos::millis(12_000), glance, server: Some(server), ..now }
}

fn drawn(now: &Snapshot, width: u16) -> Vec<String> {
    let dashboard = Dashboard::new(now, width);
    let mut terminal = Terminal::new(TestBackend::new(width, dashboard.height())).unwrap();
    terminal.draw(|frame| frame.render_widget(dashboard, frame.area())).unwrap();
    let rows = terminal.backend().buffer().content.chunks(width.into());
    rows.map(|cells| String::from_iter(cells.iter().map(|cell| cell.symbol())).trim_end().to_owned()).collect()
}

/// All that `screen` writes for these snapshots.
fn written(screen: impl FnOnce(io::PipeWriter) -> io::Result<Screen>, snapshots: &[Snapshot]) -> String {
    let ((mut reader, writer), mut text) = (io::pipe().unwrap(), String::new());
    let mut screen = screen(writer).unwrap();
    snapshots.iter().for_each(|now| screen.show(Arc::new(now.clone())));
    drop(screen);
    reader.read_to_string(&mut text).unwrap();
    text
}

#[test]
fn a_wide_dashboard_has_a_line_for_each_subject() {
    let expected = [
        &format!("{:<105}0:12, 0:18 left", "Stage 2 of 4 (100/s)"),
        &("━".repeat(48) + &"─".repeat(72)),
        "Sent      98.0/s of 100/s asked             ▅▆▆",
        "In flight 31                                ▂▄▆",
        "Requests  1,180 ok   12 failed   2,000 tokens/s",
        "TTFT      p50    50.0  p99     250 ms",
        "Token gap p50    10.0  p99    12.0 ms",
        "Reply     p50     900  p99   1,500 ms",
        "Client    keeping up   late p99 0.030 ms   stamp doubt p99 0.010 ms   longest pause 0.400 ms",
        "Server    running 28   queued 3",
        "GPU       power 310 W",
        "Errors    12 × http_503   The queue is full,[2J so this request was turned away.",
    ];
    assert_eq!(drawn(&midway(), 120), expected);
}

#[test]
fn a_narrow_dashboard_wraps_and_loses_no_figure() {
    let expected = [
        "Stage 2 of 4 (100/s)     0:12, 0:18 left",
        &("━".repeat(16) + &"─".repeat(24)),
        "Sent      98.0/s of 100/s asked",
        "In flight 31",
        "Requests  1,180 ok   12 failed",
        "          2,000 tokens/s",
        "TTFT      p50    50.0  p99     250 ms",
        "Token gap p50    10.0  p99    12.0 ms",
        "Reply     p50     900  p99   1,500 ms",
        "Client    keeping up   late p99 0.030 ms",
        "          stamp doubt p99 0.010 ms",
        "          longest pause 0.400 ms",
        "Server    running 28   queued 3",
        "GPU       power 310 W",
        "Errors    12 × http_503",
        "          The queue is full,[2J so this…",
    ];
    assert_eq!(drawn(&midway(), 40), expected);
}

#[test]
fn lateness_that_would_spoil_the_stage_is_called_out() {
    let mut now = midway();
    now.glance.lateness = Some([1, 3].map(Nanos::millis));
    assert!(drawn(&now, 120)[8].starts_with("Client    falling behind   late p99 3.00 ms"));
}

#[test]
fn a_frame_fits_any_terminal_and_returns_to_where_it_began() {
    for (columns, rows, lines) in [(120, 50, 12), (40, 6, 5), (3, 4, 3), (1, 1, 0)] {
        let text = written(|out| Screen::terminal(out, move || (columns, rows), false), &[midway()]);
        let back = if lines > 0 { format!("\x1b[J\x1b[{lines}A\r") } else { String::new() };
        let frame = text.strip_suffix(&format!("{back}\r\x1b[J")).unwrap().replace("\x1b[2K", "");
        assert_eq!(frame.matches('\n').count(), lines);
        assert!(frame.lines().all(|line| line.chars().count() < columns.into() && !line.contains('\x1b')), "{frame}");
    }
}

#[test]
fn a_log_gets_a_plain_line_every_five_seconds() {
    let at = |millis| Snapshot { elapsed: Nanos::millis(millis), ..midway() };
    let line = "Stage 2 of 4 (100/s) at 0:05, 0:25 left: 1,180 ok, 12 failed; 31 in flight; 98.0 sent/s of 100 asked; \
                TTFT p50 50.0 p99 250 ms; token gap p50 10.0 p99 12.0 ms; our lateness p50 0.005 p99 0.030 ms; \
                server running 28, queued 3; GPU power 310 W; mostly http_503";
    assert_eq!(written(Screen::log, &[0, 4900, 5100, 9900].map(at)), format!("Stage 2 of 4 (100/s) begins\n{line}\n"));
}

#[test]
fn a_terminal_that_stops_reading_holds_up_nothing() {
    let (mut reader, writer) = io::pipe().unwrap();
    let mut screen = Screen::terminal(writer, || (120, 50), true).unwrap();
    screen.line("x".repeat(4 << 20));
    (0..1000).for_each(|_| screen.show(Arc::new(midway())));
    drop(screen);
    let mut text = String::new();
    reader.read_to_string(&mut text).unwrap();
    assert!((1..=8).contains(&text.matches("Stage 2").count()));
}
