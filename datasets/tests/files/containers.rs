//! The same rows in every container and encoding, and files that are broken.

use std::sync::Arc;

use loadstone_datasets::read_text;
use parquet::data_type::{ByteArrayType, Int64Type};
use parquet::file::writer::SerializedFileWriter;
use parquet::schema::parser::parse_message_type;

use crate::fixture::*;

#[test]
fn every_container_gives_the_same_rows() {
    let jsonl = "{\"prompt\": \"Caf\u{e9}, \\\"ok\\\"?\", \"max_tokens\": 5}\n{\"prompt\": \"two\\nlines\"}\n";
    let csv = "prompt,max_tokens\n\"Caf\u{e9}, \"\"ok\"\"?\",5\n\"two\nlines\",\n";
    for file in [
        jsonl.to_owned(),
        format!("// note\n{}", jsonl.replace('\n', "\r\n \r\n")),
        format!("[{}]", jsonl.replace('\n', ",\n")),
        csv.to_owned(),
        csv.replace('\n', "\r\n"),
        csv.replace('\n', "\r"),
        format!("My prompts\n\n{csv},\n"),
        format!("Input,\n{csv}"),
        "Max Tokens ; PROMPT;\n5.0; \"Caf\u{e9}, \"\"ok\"\"?\";\n;;\n;\"two\nlines\";".to_owned(),
        "prompt\tmax_tokens\nCaf\u{e9}, \"ok\"?\t5\n\"two\nlines\"\t".to_owned(),
    ] {
        for bytes in [file.clone().into_bytes(), format!("\u{feff}{file}").into_bytes(), utf16(&file), gzip(&file)] {
            let loaded = dataset("data", bytes).unwrap();
            assert_eq!(outline(&loaded), ["Caf\u{e9}, \\\"ok\\\"? -> 5", "two\\nlines"], "{file:?}");
            assert_eq!(loaded.skipped, []);
        }
    }
}

#[test]
fn prose_is_not_taken_for_a_table_or_for_json() {
    for first in ["[INST] hi", "{name} is here", "Read the story, question, and answer", "text"] {
        let loaded = dataset("a.txt", format!("{first}\r\n\r\nsecond, line\r\n")).unwrap();
        assert_eq!(loaded.format, "plain text");
        assert_eq!(outline(&loaded), [first, "second, line"]);
    }
    assert_eq!(outline(&dataset("a.CSV", "text\nsecond, line\n").unwrap()), ["second, line"]);
}

#[test]
fn parquet_rows_are_read_gzipped_or_not() {
    let schema = "message rows {
        required binary ground_truth (UTF8);
        required group input_tokens (LIST) { repeated group list { required int64 element; } }
    }";
    let mut file = Vec::new();
    let schema = Arc::new(parse_message_type(schema).unwrap());
    let mut writer = SerializedFileWriter::new(&mut file, schema, Default::default()).unwrap();
    let mut group = writer.next_row_group().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<ByteArrayType>().write_batch(&["yes".into(), "no".into()], None, None).unwrap();
    column.close().unwrap();
    let mut column = group.next_column().unwrap().unwrap();
    column.typed::<Int64Type>().write_batch(&[1, 2, 3], Some(&[1, 1, 1]), Some(&[0, 1, 0])).unwrap();
    column.close().unwrap();
    group.close().unwrap();
    writer.close().unwrap();

    assert_eq!(outline(&dataset("a", &file).unwrap()), ["[1, 2]", "[3]"]);
    assert_eq!(outline(&dataset("a", gzip(&file)).unwrap()), ["[1, 2]", "[3]"]);
    let text = loadstone_datasets::DatasetOptions { column: Some("ground_truth".into()), ..Default::default() };
    assert_eq!(outline(&dataset_with("a", &file, text).unwrap()), ["yes", "no"]);
    assert_refused(dataset("a", &file[..file.len() - 9]), &["Parquet", "whole"]);
}

#[test]
fn a_malformed_row_is_an_error_that_names_its_line() {
    let cases: [(&str, &[u8], &[&str]); 11] = [
        ("a.jsonl", b"{\"prompt\": \"a\"}\r\n\r\n{\"prompt\": \"b\"\r\n{\"prompt\": \"c\"}", &["line 3", "never ends"]),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{'prompt': 'b'}", &["line 2", "invalid"]),
        ("a.jsonl", b"{\"prompt\": \"a\"}\n{\"text\": \"b\"}", &["line 2", "no `prompt`"]),
        ("a.jsonl", b"{\"prompt\": \"C:\\users\"}", &["line 1", "escape"]),
        ("a.json", b"[\n\"a\",\n\"b\",", &["line 3", "closing `]`"]),
        ("a.txt", b"prompt,id\n\"a\nb\",1\nc, d,2\n", &["line 4", "`2`", "quotes"]),
        ("a.csv", b"prompt,id\n\"a,1\nb,2\n", &["line 2", "never ends"]),
        ("a.csv", b"prompt,id\n\"a,1\n\"b\",2\n", &["line 2", "quote"]),
        ("a.csv", b"prompt,max_tokens\na,1\nTotal,1\n", &["line 3", "totals"]),
        ("a.csv", b"prompt,max_tokens\na,99999999999\n", &["line 2", "`99999999999`", "20000000"]),
        ("a.txt", b"fine\ncaf\xe9\n", &["line 2", "UTF-8"]),
    ];
    for (name, content, parts) in cases {
        assert_refused(dataset(name, content), &[&[name], parts].concat());
    }
}

#[test]
fn a_file_that_holds_no_rows_says_what_it_is() {
    assert_refused(dataset("a", b"\x80\x04\x95"), &["pickle", "to_json"]);
    assert_refused(dataset("a", b"PK\x03\x04"), &["CSV"]);
    assert_refused(dataset("a", "version https://git-lfs.github.com/spec/v1\n"), &["git lfs pull"]);
    assert_refused(dataset("a.csv", "prompt,id\n"), &["no data rows"]);
    assert_refused(trace(""), &["no data rows"]);
    let whole = gzip("a prompt\n".repeat(1000));
    assert_refused(dataset("a", &whole[..whole.len() - 10]), &["cannot read"]);
}

#[test]
fn a_row_past_the_limit_is_refused() {
    assert_refused(dataset("a", vec![b'x'; (64 << 20) + 1]), &["line 1", "64 MiB"]);
}

#[test]
fn whole_text_is_decoded() {
    assert_eq!(with_file("a", gzip(utf16("caf\u{e9}\n")), read_text).unwrap(), "caf\u{e9}\n");
    assert_refused(with_file("a", b"a\nb\xff", read_text), &["line 2", "UTF-8"]);
}
