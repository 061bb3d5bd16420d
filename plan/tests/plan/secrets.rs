use loadstone_plan::Redactor;

use crate::{BASE, assert_says, check, refusal};

const SECRET_FLAGS: [&str; 5] = [
    "--url=http://ann:s3cret1@localhost/v1?key=s3cret2&api-version=2024-06-01",
    "--proxy=http://bob:s3cret3@localhost:3128",
    "--api-key=s3cret4",
    "--header=X-Tenant: s3cret5",
    r#"--extra-body={"sources":[{"auth":{"api_key":"s3cret6"}}],"top_k":5}"#,
];

fn redactor(flags: &[&str]) -> Redactor {
    check(BASE, flags).unwrap().redactor
}

#[test]
fn the_saved_plan_holds_no_secret() {
    let saved = check(&format!("{BASE}classes: [{{headers: {{x-key: s3cret7}}}}]"), &SECRET_FLAGS).unwrap().yaml;
    assert!(!saved.contains("s3cret"), "{saved}");
    assert_says(
        &saved,
        &["${LOADSTONE_API_KEY}", "${LOADSTONE_CLASS0_HEADER_X_KEY}", "api-version=2024-06-01", "top_k"],
    );
}

#[test]
fn a_saved_plan_replays_once_flags_give_the_secrets_again() {
    let first = check(BASE, &SECRET_FLAGS).unwrap();
    assert_says(
        &refusal(check(&first.yaml, &[])),
        &["LOADSTONE_HEADER_X_TENANT", "LOADSTONE_URL0_QUERY_KEY", "not set"],
    );
    let again = check(&first.yaml, &SECRET_FLAGS).unwrap();
    assert_eq!(serde_json::json!(again.plan), serde_json::json!(first.plan));
}

#[test]
fn a_variable_is_expanded_for_the_run_and_saved_by_name() {
    // Cargo sets this one for every test.
    let checked = check(&format!("{BASE}headers:\n  authorization: Bearer ${{CARGO_PKG_NAME}}"), &[]).unwrap();
    assert_eq!(checked.classes[0].headers[0].value, "Bearer loadstone-plan");
    assert_says(&checked.yaml, &["Bearer ${CARGO_PKG_NAME}"]);
    assert_eq!(checked.redactor.redact("bad loadstone-plan"), "bad [redacted]");
}

#[test]
fn a_key_from_a_file_is_trimmed_and_hidden() {
    let file = tempfile::NamedTempFile::new().unwrap();
    std::fs::write(&file, "s3cret\r\n").unwrap();
    let checked = check(BASE, &["--api-key-file", file.path().to_str().unwrap()]).unwrap();
    assert_eq!(checked.plan.server.api_key.as_deref(), Some("s3cret"));
    assert_eq!(checked.redactor.redact("s3cret"), "[redacted]");
    assert!(!checked.yaml.contains("s3cret"));
}

#[test]
fn no_refusal_quotes_a_secret() {
    for lines in [
        "api_key: *s3cret",
        "api_key: [s3cret]",
        "api_key: \"s3cret\\nx\"",
        "api_key:s3cret: 1",
        "api_key: \"s3cret",
        "headers: 'Authorization: s3cret'",
        "headers: ['Authorization: s3cret']",
        "headers: {Authorization Bearer s3cret: x}",
        "extra_body: s3cret",
        "proxy: ann:s3cret@localhost:1",
        "proxy: http://ann:s3cret/x@localhost",
        "proxy: http://localhost:70000?key=s3cret",
    ] {
        let message = refusal(check(&format!("{BASE}{lines}"), &[]));
        assert!(!message.contains("s3cret"), "{message}");
    }
}

#[test]
fn an_echo_is_hidden_in_any_spelling() {
    let redactor = redactor(&[
        r#"--api-key=k/e+y"1"#,
        "--url=http://ann:p%40ssw@localhost?sig=a%2Bb%3Dc",
        "-HAuthorization: Token opaque",
        "-HCookie: id=abcd; theme=wxyz9",
        "-HX-Tenant: acme",
    ]);
    let of_the_key = [r#"k/e+y"1"#, r#"k/e+y\"1"#, r#"k\/e+y\"1"#, "k%2Fe%2By%221"];
    let of_the_url = ["p@ssw", "p%40ssw", "YW5uOnBAc3N3", "a+b=c", "a%2Bb%3Dc"];
    for echo in of_the_key.into_iter().chain(of_the_url).chain(["Token opaque", "opaque", "abcd", "wxyz9", "acme"]) {
        assert_eq!(redactor.redact(&format!("got '{echo}'.")), "got '[redacted]'.", "{echo}");
    }
}

#[test]
fn innocent_values_garble_nothing() {
    let redactor = redactor(&[
        "--model=org/llama-3-8b",
        "--api-key=test",
        "-HX-Model: llama-3-8b",
        "-HContent-Type: application/json; charset=utf-8",
        "-HX-Debug: true",
        "-HX-Priority: 1",
        "-HX-Note: load from the team",
        "-HAuthorization: Token s3cret",
    ]);
    for text in [
        "org/llama-3-8b, test-model and latest",
        "Token expired: stream must be true, as application/json in utf-8",
        "cannot load 1 shard from the store",
    ] {
        assert_eq!(redactor.redact(text), text);
    }
}

#[test]
fn a_quote_is_one_short_line_with_no_part_of_a_secret() {
    let redactor = redactor(&["--api-key=s3cret-s3cret"]);
    assert_eq!(redactor.quote("a\r\n\x1b[2J  b"), "a [2J b");
    let long = redactor.quote(&format!("{}s3cret-s3cret", "é".repeat(395)));
    assert_eq!(long, format!("{}[reda…", "é".repeat(395)));
}
