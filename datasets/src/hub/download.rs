//! Asks the hub for a file. Every wait has a deadline.

use std::io::Read;
use std::sync::Arc;

use anyhow::{Context, Result, anyhow, bail, ensure};
use ureq::http::Response;
use ureq::tls::{Certificate, RootCerts, TlsConfig};
use ureq::typestate::WithoutBody;
use ureq::{Agent, Body, RequestBuilder};
use url::Url;

use super::{Address, RepoKind, Settings};

const MAX_REDIRECTS: usize = 10;

pub(super) struct Download<'a> {
    agent: Agent,
    url: Url,
    token: Option<&'a str>,
    commit: Option<String>,
}

impl<'a> Download<'a> {
    pub(super) fn new(address: &Address, settings: &'a Settings) -> Result<Self> {
        let token = settings.token.as_deref();
        let is_sendable = |token: &str| token.bytes().all(|byte| byte.is_ascii_graphic());
        ensure!(token.is_none_or(is_sendable), "the hub token is malformed; check HF_TOKEN or the token file");
        Ok(Self { agent: agent(settings), url: file_url(address, &settings.endpoint)?, token, commit: None })
    }

    /// The file's bytes. Redirects are followed here, because the commit comes with the first of them.
    pub(super) fn start(&mut self) -> Result<impl Read + use<>> {
        let mut url = self.url.clone();
        for _ in 0..=MAX_REDIRECTS {
            // Only the origin is ever printed: the rest of a URL may hold a password or a signature.
            let host = url.origin().ascii_serialization();
            let response = self.call(self.agent.get(url.as_str()), &url).map_err(|error| {
                anyhow!("no answer from {host} ({error}); check the network or HF_ENDPOINT, or give a local file")
            })?;
            self.commit = self.commit.take().or(commit_of(&response));
            match (response.status().as_u16(), header(&response, "location")) {
                (200, _) => {
                    // A sign-in page that got into the cache would be taken for the file from then on.
                    let is_page = header(&response, "content-type").is_some_and(|kind| kind.starts_with("text/html"));
                    ensure!(self.commit.is_some() || !is_page, "{host} sent a web page; check HF_ENDPOINT");
                    return Ok(response.into_body().into_reader());
                }
                (300..400, Some(location)) => {
                    let next = url.join(location).with_context(|| format!("{host} redirects to an invalid address"))?;
                    ensure!(url.scheme() == "http" || next.scheme() == "https", "{host} redirects away from HTTPS");
                    url = next;
                }
                (status, _) => bail!("{host} answered {status}; {}", advice(status, self.token.is_some())),
            }
        }
        bail!("the hub redirected more than {MAX_REDIRECTS} times; check HF_ENDPOINT")
    }

    /// The commit that the file belongs to. Some mirrors name it only in reply to HEAD, and some never do.
    pub(super) fn commit(&self) -> Option<String> {
        self.commit.clone().or_else(|| commit_of(&self.call(self.agent.head(self.url.as_str()), &self.url).ok()?))
    }

    fn call(&self, request: RequestBuilder<WithoutBody>, url: &Url) -> Result<Response<Body>, ureq::Error> {
        match self.token.filter(|_| url.origin() == self.url.origin()) {
            Some(token) => request.header("authorization", format!("Bearer {token}")).call(),
            None => request.call(),
        }
    }
}

fn header<'r>(response: &'r Response<Body>, name: &str) -> Option<&'r str> {
    response.headers().get(name)?.to_str().ok()
}

fn commit_of(response: &Response<Body>) -> Option<String> {
    header(response, "x-repo-commit").map(str::to_owned)
}

fn file_url(address: &Address, endpoint: &str) -> Result<Url> {
    let invalid = || anyhow!("HF_ENDPOINT is not a web address; write it like https://huggingface.co");
    let mut url =
        Url::parse(endpoint).ok().filter(|url| matches!(url.scheme(), "http" | "https")).ok_or_else(invalid)?;
    url.path_segments_mut()
        .map_err(|()| invalid())?
        .pop_if_empty()
        .extend((address.kind == RepoKind::Dataset).then_some("datasets"))
        .extend(address.repo.split('/'))
        .extend(["resolve", &address.revision])
        .extend(address.file.split('/'));
    Ok(url)
}

fn agent(settings: &Settings) -> Agent {
    let roots = rustls_native_certs::load_native_certs().certs;
    let roots: Vec<_> = roots.iter().map(|root| Certificate::from_der(root).to_owned()).collect();
    let provider = Arc::new(rustls::crypto::aws_lc_rs::default_provider());
    let tls =
        TlsConfig::builder().root_certs(RootCerts::new_with_certs(&roots)).unversioned_rustls_crypto_provider(provider);
    let patience = Some(settings.patience);
    Agent::config_builder()
        .tls_config(tls.build())
        .proxy(settings.proxy.clone())
        .user_agent(concat!("loadstone/", env!("CARGO_PKG_VERSION")))
        .http_status_as_error(false)
        .max_redirects(0)
        .timeout_resolve(patience)
        .timeout_connect(patience)
        .timeout_send_request(patience)
        .timeout_recv_response(patience)
        .timeout_per_read(patience)
        .build()
        .new_agent()
}

fn advice(status: u16, has_token: bool) -> &'static str {
    match status {
        401 | 403 if !has_token => "check the repository's name; if it is private or gated, set HF_TOKEN",
        401 => "check the repository's name, and that the token (HF_TOKEN or the token file) is still valid",
        403 => "accept the repository's terms on its page, and check that the token may read it",
        404 => "check the names of the repository, the revision and the file; a private one needs HF_TOKEN",
        _ => "try again later, or give a local file",
    }
}
