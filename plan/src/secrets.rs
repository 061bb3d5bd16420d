//! Keeps keys, header values, URL passwords and query values out of everything that is shown or saved.

use base64::prelude::{BASE64_STANDARD, Engine};
use percent_encoding::{NON_ALPHANUMERIC, percent_decode_str, utf8_percent_encode};
use serde_json::Value;
use url::Url;

use crate::{Plan, Traffic};

const HIDDEN: &str = "[redacted]";
/// A shorter value is no secret, and hiding it would only garble messages.
const SHORTEST_SECRET: usize = 4;
const SECRET_FIELDS: [&str; 8] =
    ["api_key", "apikey", "access_token", "auth_token", "token", "secret", "password", "authorization"];

/// Called with the variable that can stand for a secret, and the secret.
type Visit<'a> = &'a mut dyn FnMut(&str, &mut String);

impl Plan {
    /// The one list of where secrets can be.
    fn visit_secrets(&mut self, visit: Visit) {
        if let Some(key) = &mut self.server.api_key {
            visit("API_KEY", key);
        }
        for (index, url) in self.server.url.iter_mut().enumerate() {
            visit_url(&format!("URL{index}"), url, visit);
        }
        if let Some(proxy) = &mut self.server.proxy {
            visit_url("PROXY", proxy, visit);
        }
        visit_traffic("", &mut self.traffic, visit);
        for (index, class) in self.classes.iter_mut().enumerate() {
            visit_traffic(&format!("CLASS{index}_"), class, visit);
        }
    }

    /// Puts `${LOADSTONE_…}` in each secret's place, so that the plan replays once those variables are set.
    pub(crate) fn hide_secrets(&mut self) {
        self.visit_secrets(&mut |name, secret| {
            if !secret.is_empty()
                && !variable_in(secret)
                    .is_some_and(|(before, _, after)| matches!((before, after), ("" | "Bearer ", "")))
            {
                let name = name.replace(|letter: char| !letter.is_ascii_alphanumeric(), "_").to_ascii_uppercase();
                *secret = format!("${{LOADSTONE_{name}}}");
            }
        });
    }

    /// Replaces `${NAME}` wherever a secret can be.
    pub(crate) fn expand_variables(&mut self, lookup: &dyn Fn(&str) -> Option<String>) -> anyhow::Result<()> {
        let mut missing = None;
        self.visit_secrets(&mut |_, secret| {
            let (mut expanded, mut rest) = (String::new(), secret.as_str());
            while let Some((before, name, after)) = variable_in(rest) {
                let value = lookup(name);
                missing = missing.take().or_else(|| value.is_none().then(|| name.to_owned()));
                expanded.extend([before, value.as_deref().unwrap_or_default()]);
                rest = after;
            }
            *secret = expanded + rest;
        });
        if let Some(name) = missing {
            anyhow::bail!(
                "the plan takes a secret from the variable {name}, which is not set: set it, or give the flag"
            );
        }
        Ok(())
    }
}

/// The text before the first `${NAME}`, the name, and the text after it.
fn variable_in(text: &str) -> Option<(&str, &str, &str)> {
    let (before, rest) = text.split_once("${")?;
    let (name, after) = rest.split_once('}')?;
    let valid = !name.is_empty() && name.bytes().all(|byte| byte.is_ascii_alphanumeric() || byte == b'_');
    valid.then_some((before, name, after))
}

fn visit_traffic(prefix: &str, traffic: &mut Traffic, visit: Visit) {
    for header in &mut traffic.headers {
        visit(&format!("{prefix}HEADER_{}", header.name), &mut header.value);
    }
    if let Some(body) = &mut traffic.extra_body {
        visit_fields(&format!("{prefix}BODY"), &mut body.0, visit);
    }
}

fn visit_fields(prefix: &str, value: &mut Value, visit: Visit) {
    for (key, field) in value.as_object_mut().into_iter().flatten() {
        let name = format!("{prefix}_{key}");
        match field {
            Value::String(text) if SECRET_FIELDS.contains(&key.to_ascii_lowercase().replace('-', "_").as_str()) => {
                visit(&name, text)
            }
            _ => visit_fields(&name, field, visit),
        }
    }
}

/// Works on the text, since a URL that does not parse must be hidden too.
fn visit_url(prefix: &str, url: &mut String, visit: Visit) {
    let mut visited = |name: &str, part: &str| {
        let mut part = part.to_owned();
        visit(&format!("{prefix}_{name}"), &mut part);
        part
    };
    let (scheme, rest) = url.split_at(url.find("://").map_or(0, |at| at + 3));
    // An `@` after the host belongs to the path or query, unless a password holds one of their marks unescaped.
    let host_end = if Url::parse(url).is_ok_and(|url| url.has_host()) { rest.find(['/', '?']) } else { None };
    let (user, rest) = match rest[..host_end.unwrap_or(rest.len())].rfind('@') {
        Some(at) => (visited("USER", &rest[..at]), &rest[at..]),
        None => (String::new(), rest),
    };
    let (place, query) = rest.split_at(rest.find('?').map_or(rest.len(), |at| at + 1));
    let pairs = query.split('&').map(|pair| match pair.split_once('=') {
        Some(("api-version", _)) => pair.to_owned(),
        Some((key, value)) => format!("{key}={}", visited(key, value)),
        None => visited("QUERY", pair),
    });
    *url = format!("{scheme}{user}{place}{}", pairs.collect::<Vec<_>>().join("&"));
}

pub(crate) fn masked_url(url: &str) -> String {
    let mut url = url.to_owned();
    visit_url("", &mut url, &mut |_, secret| *secret = if secret.is_empty() { "" } else { HIDDEN }.to_owned());
    url
}

/// A URL's user and password as HTTP Basic authentication sends them.
pub(crate) fn basic_credentials(url: &Url) -> String {
    let pair = format!("{}:{}", url.username(), url.password().unwrap_or_default());
    BASE64_STANDARD.encode(percent_decode_str(&pair).collect::<Vec<u8>>())
}

/// Removes a plan's secrets from text, in each form that a server might echo them.
#[derive(Clone, Default)]
pub struct Redactor {
    /// Longest first, so that a part is never hidden before its whole.
    forms: Vec<String>,
}

impl Redactor {
    pub(crate) fn new(plan: &Plan) -> Redactor {
        let urls = plan.server.url.iter().chain(&plan.server.proxy).filter_map(|url| Url::parse(url).ok());
        let mut forms: Vec<String> = urls.map(|url| basic_credentials(&url)).filter(|pair| pair != "Og==").collect();
        plan.clone().visit_secrets(&mut |_, secret| {
            // The token of `Bearer TOKEN`, a password and each cookie can come back alone.
            let parts = secret.split([' ', ';', ',']).chain(secret.split_once([':', '=']).map(|(_, value)| value));
            let parts = parts.flat_map(|part| [part, part.split_once('=').map_or("", |(_, value)| value)]);
            for part in parts.filter(|part| !matches!(*part, "Bearer" | "Basic")).chain([secret.as_str()]) {
                let decoded = percent_decode_str(part).decode_utf8_lossy();
                let quoted = Value::from(decoded.as_ref()).to_string();
                let escaped = &quoted[1..quoted.len() - 1];
                let encoded = utf8_percent_encode(&decoded, UNRESERVED).to_string();
                if part.len() >= SHORTEST_SECRET {
                    forms.extend([
                        part.to_owned(),
                        escaped.to_owned(),
                        escaped.replace('/', "\\/"),
                        encoded,
                        decoded.into_owned(),
                    ]);
                }
            }
        });
        forms.sort_by(|a, b| b.len().cmp(&a.len()).then(a.cmp(b)));
        forms.dedup();
        Redactor { forms }
    }

    pub fn redact(&self, text: &str) -> String {
        self.forms.iter().fold(text.to_owned(), |text, secret| text.replace(secret, HIDDEN))
    }

    /// A server's words made fit to show: no secret, one line, nothing a terminal would act on, and short.
    pub fn quote(&self, text: &str) -> String {
        const LONGEST: usize = 400;
        let redacted = self.redact(text);
        let words = redacted.split(|letter: char| letter.is_control() || letter.is_whitespace());
        let line = words.filter(|word| !word.is_empty()).collect::<Vec<_>>().join(" ");
        line.char_indices().nth(LONGEST).map_or_else(|| line.clone(), |(cut, _)| format!("{}…", &line[..cut]))
    }
}

const UNRESERVED: &percent_encoding::AsciiSet = &NON_ALPHANUMERIC.remove(b'-').remove(b'_').remove(b'.').remove(b'~');
