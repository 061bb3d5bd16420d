//! The places that a plan's metrics are read from, and one request to each.

use std::sync::Arc;
use std::time::Duration;

use anyhow::{Context, anyhow, ensure};
use loadstone_plan::{Checked, Endpoint, Server};
use ureq::tls::{Certificate, ClientCert, PemItem, PrivateKey, RootCerts, TlsConfig, parse_pem};
use ureq::{Agent, Proxy};
use url::{Position, Url};

use super::names::{self, Samples};

const TIMEOUT: Duration = Duration::from_secs(5);
const MOST_BODY_BYTES: u64 = 16 << 20;

#[derive(Clone, Copy, PartialEq, Eq)]
pub(super) enum Kind {
    /// `/metrics` beside a `--url`, which may well not exist.
    Guessed,
    Page,
    Prometheus,
}

pub(super) struct Source {
    pub kind: Kind,
    /// Without a user and password.
    url: Url,
    authorization: Option<String>,
    agent: Agent,
}

pub(super) enum Miss {
    NoAnswer(anyhow::Error),
    NoMetrics(anyhow::Error),
}

pub(super) fn sources(checked: &Checked) -> anyhow::Result<Vec<Source>> {
    let (watch, mut sources) = (&checked.plan.watch, Vec::<Source>::new());
    let mut add = |source: Source| {
        if sources.iter().all(|other| other.url != source.url) {
            sources.push(source);
        }
    };
    for url in &watch.metrics_url {
        add(Source::new(Kind::Page, url, checked).context("--metrics-url")?);
    }
    if let Some(url) = &watch.prometheus_url {
        let mut source = Source::new(Kind::Prometheus, url, checked).context("--prometheus-url")?;
        let query = names::query(watch.prometheus_selector.as_deref().unwrap_or_default())?;
        source.url.query_pairs_mut().append_pair("query", &query);
        add(source);
    } else if watch.metrics_url.is_empty() && !watch.no_metrics && !checked.plan.server.no_probe {
        // What is wrong with the run's own settings is for the run to say.
        let guess = |endpoint| Source::new(Kind::Guessed, &origin(endpoint), checked).ok();
        checked.endpoints.iter().filter_map(guess).for_each(add);
    }
    Ok(sources)
}

fn origin(endpoint: &Endpoint) -> String {
    format!("{}://{}", if endpoint.tls { "https" } else { "http" }, endpoint.authority)
}

impl Source {
    fn new(kind: Kind, text: &str, checked: &Checked) -> anyhow::Result<Source> {
        let (server, own) = (&checked.plan.server, text.parse::<Endpoint>()?);
        let mut url = Url::parse(&(origin(&own) + &Url::parse(text.trim())?[Position::BeforePath..]))?;
        let path = url.path().trim_end_matches('/').to_owned();
        match kind {
            Kind::Prometheus => url.set_path(&format!("{}/api/v1/query", path.trim_end_matches("/api/v1/query"))),
            _ if path.is_empty() => url.set_path("/metrics"),
            _ => {}
        }
        // The run's credentials go only to the origins that they were given for.
        let target = checked.endpoints.iter().find(|endpoint| origin(endpoint) == origin(&own));
        let bearer = server.api_key.as_ref().map(|key| format!("Bearer {key}"));
        let authorization = own.credentials.or(target.and_then(|target| bearer.or(target.credentials.clone())));
        let agent = Agent::config_builder()
            .tls_config(if own.tls { tls(server, target.is_some())? } else { TlsConfig::default() })
            .proxy(server.proxy.as_deref().map(Proxy::new).transpose().ok().context("--proxy cannot carry it")?)
            .user_agent(concat!("loadstone/", env!("CARGO_PKG_VERSION")))
            .http_status_as_error(false)
            .max_redirects(0)
            .timeout_global(Some(TIMEOUT))
            .build()
            .new_agent();
        Ok(Source { kind, url, authorization, agent })
    }

    /// Without the query, which may be secret.
    pub fn name(&self) -> &str {
        &self.url[..Position::AfterPath]
    }

    pub fn read(&self) -> Result<Samples, Miss> {
        let mut request = self.agent.get(self.url.as_str());
        if let Some(authorization) = &self.authorization {
            request = request.header("authorization", authorization);
        }
        let mut response = request.call().map_err(|error| Miss::NoAnswer(error.into()))?;
        let body = response.body_mut().with_config().limit(MOST_BODY_BYTES).read_to_vec();
        let body = body.map_err(|error| Miss::NoAnswer(error.into()))?;
        self.parse(response.status().as_u16(), &String::from_utf8_lossy(&body)).map_err(Miss::NoMetrics)
    }

    fn parse(&self, status: u16, body: &str) -> anyhow::Result<Samples> {
        ensure!(status == 200, "HTTP {status} {body}");
        let (samples, advice) = match self.kind {
            Kind::Prometheus => (names::from_query_result(body)?, "; check --prometheus-selector"),
            Kind::Guessed | Kind::Page => (names::from_page(body)?, ""),
        };
        ensure!(!samples.is_empty(), "it has no metric of vLLM, SGLang, TGI, llama.cpp or DCGM{advice}");
        Ok(samples)
    }
}

fn tls(server: &Server, presents_certificate: bool) -> anyhow::Result<TlsConfig> {
    let read = |path: &std::path::Path| std::fs::read(path).with_context(|| format!("cannot read {}", path.display()));
    let system = rustls_native_certs::load_native_certs().certs;
    let mut roots = Vec::from_iter(system.iter().map(|root| Certificate::from_der(root).to_owned()));
    if let Some(path) = &server.ca_file {
        roots.extend(certificates(&read(path).context("--ca-file")?));
    }
    let mut identity = None;
    if let Some(chain) = server.client_cert.as_ref().filter(|_| presents_certificate) {
        // The parser's own message can quote a line of the key.
        let key = PrivateKey::from_pem(&read(server.client_key.as_ref().unwrap_or(chain))?);
        let key = key.map_err(|_| anyhow!("--client-key holds no unencrypted PEM key"))?;
        identity = Some(ClientCert::new_with_certs(&certificates(&read(chain)?), key));
    }
    Ok(TlsConfig::builder()
        .root_certs(RootCerts::new_with_certs(&roots))
        .client_cert(identity)
        .disable_verification(server.insecure)
        .unversioned_rustls_crypto_provider(Arc::new(rustls::crypto::aws_lc_rs::default_provider()))
        .build())
}

fn certificates(pem: &[u8]) -> Vec<Certificate<'static>> {
    let found = parse_pem(pem).map_while(Result::ok).filter_map(|item| match item {
        PemItem::Certificate(certificate) => Some(certificate),
        _ => None,
    });
    found.collect()
}
