//! The count of rows that were left out, by reason.

/// Rows that were left out for one reason.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Skipped {
    /// Reads after "N rows skipped: ".
    pub reason: String,
    /// How many rows.
    pub rows: u64,
}

pub(crate) fn add(skipped: &mut Vec<Skipped>, reason: &str, rows: u64) {
    match skipped.iter_mut().find(|entry| entry.reason == reason) {
        Some(entry) => entry.rows += rows,
        None => skipped.push(Skipped { reason: reason.to_owned(), rows }),
    }
}

/// Why a file gave nothing to send.
pub(crate) fn explain_empty(skipped: &[Skipped]) -> String {
    if skipped.is_empty() {
        return "the file has no data rows; check that it was exported or downloaded whole".to_owned();
    }
    let reasons: Vec<_> = skipped.iter().map(|entry| format!("{} skipped: {}", entry.rows, entry.reason)).collect();
    format!("no rows are left ({})", reasons.join("; "))
}
