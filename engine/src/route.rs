//! The way to one target: its address, what lies between, and the heads of the requests sent there.

use std::net::{IpAddr, SocketAddr, ToSocketAddrs};
use std::sync::Arc;

use loadstone_plan::{Checked, Class, Endpoint};
use loadstone_protocol::{Api, Failure, FailureKind};
use rustls::ClientConfig;

#[derive(Clone)]
pub struct Route {
    pub endpoint: Endpoint,
    /// The server's, or the proxy's.
    pub address: SocketAddr,
    /// Local addresses to take turns with. Empty leaves the choice to the kernel.
    pub sources: Vec<IpAddr>,
    pub tls: Option<Arc<ClientConfig>>,
    pub proxy: Option<Endpoint>,
    api_key: Option<String>,
}

impl Route {
    /// A route for each address of the endpoint's host, or of the proxy's.
    pub fn resolve(
        checked: &Checked,
        endpoint: &Endpoint,
        tls: Option<&Arc<ClientConfig>>,
    ) -> Result<Vec<Route>, Failure> {
        let Endpoint { host, port, .. } = checked.proxy.as_ref().unwrap_or(endpoint);
        let unresolved = |cause: &dyn std::fmt::Display| {
            Failure::new(FailureKind::Connect, format!("cannot resolve {host}: {cause}"))
        };
        let mut addresses: Vec<SocketAddr> =
            (host.as_str(), *port).to_socket_addrs().map_err(|error| unresolved(&error))?.collect();
        // Resolvers rotate their answers, and a target's number must mean the same on every shard.
        addresses.sort_unstable();
        addresses.dedup();
        let all_sources = &checked.plan.server.source_address;
        let routes = addresses.into_iter().map(|address| Route {
            endpoint: endpoint.clone(),
            address,
            sources: all_sources.iter().copied().filter(|source| source.is_ipv4() == address.is_ipv4()).collect(),
            tls: tls.filter(|_| endpoint.tls).cloned(),
            proxy: checked.proxy.clone(),
            api_key: checked.plan.server.api_key.clone(),
        });
        let routes: Vec<Route> = routes.filter(|route| route.sources.is_empty() == all_sources.is_empty()).collect();
        if routes.is_empty() {
            Err(unresolved(&"it has no address of the same family as --source-address"))
        } else {
            Ok(routes)
        }
    }

    /// Whether a connection can carry requests as soon as TCP has made it.
    pub fn is_plain(&self) -> bool {
        self.tls.is_none()
    }

    /// The request that asks the proxy for a tunnel, where one is needed.
    pub fn tunnel_request(&self) -> Option<String> {
        let proxy = self.proxy.as_ref().filter(|_| self.endpoint.tls)?;
        let Endpoint { host, port, .. } = &self.endpoint;
        let to = if host.contains(':') { format!("[{host}]:{port}") } else { format!("{host}:{port}") };
        let login =
            proxy.credentials.as_ref().map(|login| format!("proxy-authorization: {login}\r\n")).unwrap_or_default();
        Some(format!("CONNECT {to} HTTP/1.1\r\nhost: {to}\r\n{login}\r\n"))
    }

    /// The request line and headers for a class's request to `path`, below the base, each line ended.
    pub fn head(&self, method: &str, path: &str, class: &Class) -> Vec<u8> {
        let endpoint = &self.endpoint;
        let forwarder = self.proxy.as_ref().filter(|_| !endpoint.tls);
        let origin = forwarder.map(|_| format!("http://{}", endpoint.authority)).unwrap_or_default();
        let anthropic = class.api() == Api::Messages;
        let bearer = self.api_key.as_ref().map(|key| format!("Bearer {key}"));
        let ours = [
            ("host", Some(endpoint.authority.as_str())),
            ("user-agent", Some(concat!("loadstone/", env!("CARGO_PKG_VERSION")))),
            ("accept-encoding", Some("identity")),
            ("content-type", (method == "POST").then_some("application/json")),
            ("authorization", bearer.as_deref().or(endpoint.credentials.as_deref())),
            ("x-api-key", self.api_key.as_deref().filter(|_| anthropic)),
            ("anthropic-version", anthropic.then_some("2023-06-01")),
            ("proxy-authorization", forwarder.and_then(|proxy| proxy.credentials.as_deref())),
        ];
        let ours = ours.into_iter().filter_map(|(name, value)| Some((name, value?)));
        let kept = ours.filter(|(name, _)| class.headers.iter().all(|header| header.name != *name));
        let theirs = class.headers.iter().map(|header| (header.name.as_str(), header.value.as_str()));
        let lines: String = kept.chain(theirs).map(|(name, value)| format!("{name}: {value}\r\n")).collect();
        format!("{method} {origin}{} HTTP/1.1\r\n{lines}", endpoint.target(path)).into_bytes()
    }
}
