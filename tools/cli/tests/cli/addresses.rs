//! The way to the server: names, IPv6, several targets, source addresses and proxies.

use std::collections::BTreeSet;

use crate::harness::{DRIVERS, EVENTS, Mock, Peer, Scripted, errors, reply, small_run, stream};
use crate::tls::Certificates;

const FOUR: &str = "--concurrency 2 --requests 4";

#[test]
fn a_host_name_is_resolved_and_sent_as_the_host() {
    let mock = Mock::start("");
    let authority = format!("localhost:{}", mock.port());
    small_run(&format!("http://{authority}"), FOUR).exits(0).served(4);
    assert_eq!(mock.requests().last().unwrap()["headers"]["host"], authority);
}

#[test]
fn an_ipv6_address_works_where_the_machine_has_ipv6() {
    if std::net::TcpListener::bind("[::1]:0").is_err() {
        return eprintln!("this machine has no IPv6 loopback");
    }
    let mock = Mock::start("--host ::1");
    for driver in DRIVERS {
        small_run(&mock.url, &format!("{FOUR} --driver {driver}")).exits(0).served(4);
        assert_eq!(mock.requests().last().unwrap()["headers"]["host"], format!("[::1]:{}", mock.port()));
    }
}

#[test]
fn several_urls_share_the_load_and_each_has_its_own_results() {
    let (quick, slow) = (Mock::start(""), Mock::start("--ttft 40ms --fault status:500@0.1 --fault-after 0"));
    let flags = format!("--url {} --no-probe --model mock --rate 400 --requests 40", slow.url);
    let targets = small_run(&quick.url, &flags).exits(0).stage().targets;
    for (target, mock, failed) in [(&targets[0], &quick, 0), (&targets[1], &slow, 2)] {
        assert!(target.name.starts_with(&mock.url), "{}", target.name);
        assert_eq!((target.group.requests.scheduled, target.group.requests.failed), (20, failed));
        assert_eq!(mock.requests().len(), 20);
    }
    assert!(targets[1].group.ms.ttft.unwrap().min >= 40.0);
}

#[test]
fn a_second_url_that_serves_another_model_stops_the_run() {
    let (first, second) = (Mock::start(""), Mock::start("--model other"));
    small_run(&first.url, &format!("--url {} {FOUR}", second.url)).exits(3).says(&second.url).says("other");
}

#[test]
fn connections_come_from_each_source_address() {
    for driver in DRIVERS {
        let server = Scripted::answering(|_| stream("connection: close\r\n", EVENTS));
        let flags = format!("--concurrency 2 --requests 12 --source-address 127.0.0.2,127.0.0.3 --driver {driver}");
        server.run(&flags).exits(0).served(12);
        let sources = BTreeSet::from_iter(server.requests().iter().map(|request| request.from.ip().to_string()));
        assert_eq!(Vec::from_iter(sources), ["127.0.0.2", "127.0.0.3"]);
    }
}

#[test]
fn proxy_variables_are_ignored() {
    let (mock, proxy) = (Mock::start(""), Scripted::answering(|_| reply(502, "", "")));
    let names = ["HTTP_PROXY", "http_proxy", "HTTPS_PROXY", "ALL_PROXY"];
    let ended = names.iter().fold(small_run(&mock.url, FOUR), |run, name| run.env(name, &proxy.url)).exits(0);
    ended.served(4);
    assert_eq!((proxy.connections(), ended.summary().run.proxy), (0, None));
}

#[test]
fn a_chosen_proxy_gets_plain_requests_in_absolute_form_and_is_reported() {
    let (origin, proxy) = (Scripted::answering(|_| reply(500, "", "")), Mock::start(""));
    for driver in DRIVERS {
        let flags = format!("{FOUR} --driver {driver} --proxy http://user:pass@{}", proxy.address());
        let ended = small_run(&origin.url, &flags).exits(0).says("proxy");
        ended.served(4);
        assert_eq!(ended.summary().run.proxy.as_deref(), Some(proxy.address()));
    }
    for request in proxy.requests() {
        assert_eq!(request["path"], format!("{}/v1/chat/completions", origin.url));
        assert_eq!(request["headers"]["proxy-authorization"], "Basic dXNlcjpwYXNz");
    }
    assert_eq!(origin.connections(), 0);
}

fn tunnel(peer: &mut Peer, address: &str) -> Option<()> {
    peer.head()?;
    peer.send("HTTP/1.1 200 Connection established\r\n\r\n")?;
    peer.relay(address)
}

#[test]
fn a_chosen_proxy_tunnels_https_and_never_sees_the_key() {
    let certificates = Certificates::issue();
    let mock = certificates.mock("server", "--api-key open-sesame");
    let address = mock.address().to_owned();
    let proxy = Scripted::start(move |peer| tunnel(peer, &address));
    let through = format!("--proxy {} {}", proxy.url.replace("://", "://user:pass@"), certificates.trusted());
    for driver in DRIVERS {
        small_run(&mock.url, &format!("{FOUR} {through} --driver {driver} --api-key open-sesame")).exits(0).served(4);
    }
    assert!(proxy.requests().len() >= 4);
    for request in proxy.requests() {
        assert!(request.head.starts_with(&format!("CONNECT {} HTTP/1.1\r\n", mock.address())), "{}", request.head);
        assert_eq!(request.header("proxy-authorization"), Some("Basic dXNlcjpwYXNz"));
        assert!(!request.head.contains("open-sesame"));
    }
    assert!(mock.requests().iter().all(|request| request["headers"].get("proxy-authorization").is_none()));
}

#[test]
fn a_refused_tunnel_is_blamed_on_the_proxy() {
    let mock = Certificates::issue().mock("server", "");
    let refuse = |peer: &mut Peer| peer.head().and_then(|_| peer.send(&reply(407, "", "")));
    let through = |proxy: &Scripted| small_run(&mock.url, &format!("{FOUR} --insecure --proxy {}", proxy.url));
    through(&Scripted::start(refuse)).exits(3).says("proxy").says("407");

    let address = mock.address().to_owned();
    let proxy = Scripted::turning(move |peer| tunnel(peer, &address), refuse);
    let ended = through(&proxy).args(["--no-probe", "--model", "mock"]).exits(3).says("407");
    assert_eq!(errors(&ended.stage()), [("proxy", 4)]);
}
