use loadstone_plan::Endpoint;
use loadstone_protocol::Api;

use crate::{assert_says, check, refusal};

fn endpoint(url: &str) -> Endpoint {
    url.parse().unwrap()
}

#[test]
fn any_of_a_servers_urls_leads_to_the_same_routes() {
    for (path, models) in [
        ("", "/v1/models"),
        ("/", "/v1/models"),
        ("/v1", "/v1/models"),
        ("/v1/", "/v1/models"),
        ("/v1/models", "/v1/models"),
        ("/v1/chat/completions/", "/v1/models"),
        ("/team/llama", "/team/llama/v1/models"),
        ("/team/llama/v1/completions", "/team/llama/v1/models"),
        ("/api/v3", "/api/v3/models"),
        ("/v1beta/openai/", "/v1beta/openai/models"),
        ("/deployments/a/chat/completions?api-version=1", "/deployments/a/models?api-version=1"),
    ] {
        assert_eq!(endpoint(&format!("http://localhost{path}")).target("/models"), models, "{path}");
    }
}

#[test]
fn a_full_route_chooses_the_api_unless_one_is_given() {
    let api = |flags| check("scenario: D(8,4)\nrate: 1", flags).unwrap().classes[0].api();
    assert_eq!(api(&["--url=http://localhost"]), Api::Chat);
    assert_eq!(api(&["--url=http://localhost/v1/chat/completions"]), Api::Chat);
    assert_eq!(api(&["--url=http://localhost/v1/completions"]), Api::Completions);
    assert_eq!(api(&["--url=http://localhost/v1/completions", "--api=messages"]), Api::Messages);
}

#[test]
fn host_port_and_authority_follow_the_scheme() {
    for (url, tls, host, port, authority) in [
        ("http://[::1]:8000/v1", false, "::1", 8000, "[::1]:8000"),
        ("HTTPS://LocalHost", true, "localhost", 443, "localhost"),
        (" http://127.0.0.1:80 ", false, "127.0.0.1", 80, "127.0.0.1"),
    ] {
        let found = endpoint(url);
        assert_eq!((found.tls, &*found.host, found.port, &*found.authority), (tls, host, port, authority));
    }
}

#[test]
fn a_password_is_sent_decoded_and_never_shown() {
    let found = endpoint("http://ann:p%40ss@localhost:8000?key=abc");
    assert_eq!(found.credentials.as_deref(), Some("Basic YW5uOnBAc3M="));
    assert_eq!(found.to_string(), "http://localhost:8000/v1");
}

#[test]
fn a_bad_url_is_refused_with_an_example() {
    for url in ["localhost:8000", "ftp://localhost", "http://", "http://localhost:0", "http://localhost:70000"] {
        assert_says(&refusal(url.parse::<Endpoint>()), &[url, "such as http://localhost:8000"]);
    }
}
