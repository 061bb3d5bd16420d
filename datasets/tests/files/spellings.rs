//! Numbers and dates as people save them: the right value, or a message.

use crate::fixture::*;

fn burst(delimiter: char, time: &str, tokens: &str) -> anyhow::Result<(f64, u32, u32)> {
    let rows = [["Timestamp", "Request tokens", "Response tokens"], ["0", "1", "1"], [time, tokens, "1"]];
    let rows = rows.map(|row| row.map(|cell| format!("\"{cell}\"")).join(&delimiter.to_string()));
    Ok(arrivals(&trace(rows.join("\n"))?)[1])
}

fn gap_ms(first: &str, second: &str) -> anyhow::Result<f64> {
    Ok(arrivals(&trace(format!("TIMESTAMP;ContextTokens;GeneratedTokens\n{first};1;1\n{second};1;1"))?)[1].0)
}

#[test]
fn numbers_are_read_in_any_clear_spelling() {
    for tokens in ["4808", "4808.0", "4808,0", "4.808e3", "4.808E+03", "4,808", "4 808", "4\u{a0}808", "+4808"] {
        assert_eq!(burst(',', "1.234", tokens).unwrap(), (1234.0, 4808, 1), "{tokens}");
    }
    for time in ["1234.5", "1234,5", "1.234,5", "1,234.5", "1 234,5", "12345e-1"] {
        assert_eq!(burst(';', time, "1.000.000").unwrap(), (1_234_500.0, 1_000_000, 1), "{time}");
    }
}

#[test]
fn a_doubtful_or_wrong_number_names_its_line_and_value() {
    for tokens in ["1.234", "NaN", "-1", "12 34", "ca. 5", "1e99", "#REF!"] {
        assert_refused(burst(',', "1", tokens), &["line 3", "`Request tokens`", tokens]);
    }
    assert_refused(burst(',', "1", ""), &["line 3", "missing"]);
    assert_refused(burst(';', "1", "4.000"), &["line 3", "`4.000` could be 4000"]);
    assert_refused(burst(';', "1.234", "1"), &["line 3", "`1.234` could be 1234"]);
    assert_refused(burst(',', "1,234", "1"), &["line 3", "`1,234`"]);
    assert_refused(burst(',', "1700000000000", "1"), &["line 3", "--trace-time-unit"]);
}

#[test]
fn dates_are_read_in_any_clear_spelling() {
    for (first, second) in [
        ("2024-01-31 23:59:59.5000000", "2024-02-01T00:00:01"),
        ("2024-01-31 23:59:59.5+00:00", "2024-02-01 01:30:01+0130"),
        ("2024-01-31T23:59:59.5Z", "2024-01-31 19:00:01 -05:00"),
        ("31/01/2024 23:59:59,5", "01/02/2024 00:00:01"),
        ("1/31/2024 11:59:59.5 PM", "2/1/2024 12:00:01 AM"),
        ("31.01.2024 23:59:59.5", "01.02.2024 0:00:01"),
        ("31 Jan 2024 23:59:59.5", "February 1, 2024 00:00:01"),
    ] {
        assert_eq!(gap_ms(first, second).unwrap(), 1500.0, "{first}");
    }
}

#[test]
fn a_doubtful_date_is_not_guessed() {
    assert_refused(gap_ms("01/02/2024 10:00", "01/02/2024 10:01"), &["line 2", "2024-02-01 or 2024-01-02"]);
    assert_refused(gap_ms("31/01/2024 10:00", "01/31/2024 10:01"), &["line 3", "01/31/2024"]);
    assert_refused(gap_ms("2024-01-31 10:00Z", "2024-01-31 10:01"), &["line 3", "time zone"]);
    assert_refused(gap_ms("24-01-31 10:00", "24-01-31 10:01"), &["line 2", "not a date"]);
    // What a spreadsheet leaves of a time with a fraction.
    assert_refused(gap_ms("15:46.7", "15:51.0"), &["line 2", "`15:46.7`"]);
    assert_refused(gap_ms("45322.5", "45322.6"), &["line 2", "--trace-time-unit"]);
}
