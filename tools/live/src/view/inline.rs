//! Draws below the cursor and returns to it, by relative moves alone.
//!
//! ratatui's own inline viewport asks the terminal where the cursor is, which takes raw mode and an answer. This
//! sets no mode, so however the process ends there is nothing to restore.

use ratatui_core::buffer::{Buffer, Cell};
use ratatui_core::layout::Rect;
use ratatui_core::style::{Color, Style};
use ratatui_core::text::Span;
use ratatui_core::widgets::Widget;

use super::Dashboard;
use crate::Snapshot;

/// From the start of the cursor's line to the end of the screen.
pub(super) const ERASE: &str = "\r\x1b[J";
const ERASE_LINE: &str = "\x1b[2K";
const WIDEST: u16 = 110;

/// What to write to a terminal of this size. The cursor rests on an empty line above the dashboard.
pub(super) fn frame(now: &Snapshot, columns: u16, rows: u16, styled: bool) -> String {
    // Some terminals wrap as soon as the last column is written.
    let width = columns.saturating_sub(1).min(WIDEST);
    let dashboard = Dashboard::new(now, width);
    let area = Rect::new(0, 0, width, dashboard.height().min(rows.saturating_sub(1)));
    if area.is_empty() {
        return String::new();
    }
    let mut buffer = Buffer::empty(area);
    dashboard.render(area, &mut buffer);
    let lines = buffer.content.chunks(width.into()).map(|cells| format!("\r\n{ERASE_LINE}{}", line(cells, styled)));
    format!("{}\x1b[J\x1b[{}A\r", String::from_iter(lines), area.height)
}

fn line(cells: &[Cell], styled: bool) -> String {
    let used = cells.iter().rposition(|cell| cell.symbol() != " ").map_or(0, |last| last + 1);
    let (mut text, mut covered) = (String::new(), 0);
    for run in cells[..used].chunk_by(|a, b| a.style() == b.style()) {
        let own = Style { fg: Some(run[0].fg).filter(|colour| *colour != Color::Reset), ..Style::new() };
        let style = if styled { own.add_modifier(run[0].modifier).into() } else { anstyle::Style::new() };
        text += &style.to_string();
        for cell in run {
            // A wide letter takes the cell after its own too.
            if covered == 0 {
                text += cell.symbol();
                covered = Span::raw(cell.symbol()).width();
            }
            covered = covered.saturating_sub(1);
        }
        text += &format!("{style:#}");
    }
    text
}
