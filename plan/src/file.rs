//! Plans as YAML files, and the JSON Schema of those.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, anyhow, bail, ensure};
use serde::Deserialize;
use serde::de::{DeserializeOwned, IgnoredAny, MapAccess, Visitor};
use serde_json::Value;
use serde_saphyr::Spanned;

use crate::overlay::set_options;
use crate::{Load, Plan, Traffic};

const MAX_FILE_BYTES: u64 = 16 << 20;

/// A small text file that a user wrote.
pub(crate) fn read(path: &Path) -> anyhow::Result<String> {
    let mut text = String::new();
    std::fs::File::open(path)
        .and_then(|file| encoding_rs_io::DecodeReaderBytes::new(file.take(MAX_FILE_BYTES)).read_to_string(&mut text))
        .with_context(|| format!("cannot read {}", path.display()))?;
    ensure!(
        (text.len() as u64) < MAX_FILE_BYTES,
        "{} is over the limit of {} MiB",
        path.display(),
        MAX_FILE_BYTES >> 20
    );
    Ok(text)
}

impl Plan {
    /// Relative paths in the file are taken from its own folder.
    pub fn from_file(path: &Path) -> anyhow::Result<Plan> {
        let mut plan = Plan::from_yaml(&read(path)?).with_context(|| path.display().to_string())?;
        plan.anchor_paths(std::path::absolute(path)?.parent().unwrap_or(Path::new("/")));
        Ok(plan)
    }

    pub fn from_yaml(text: &str) -> anyhow::Result<Plan> {
        #[derive(Default, Deserialize)]
        #[serde(default)]
        struct Lists<C, S> {
            classes: Vec<C>,
            stages: Vec<S>,
        }

        let schema = Plan::schema();
        parse::<Keys>(text)?.check(&schema)?;
        let nested: Lists<Keys, Keys> = parse(text)?;
        nested.classes.iter().try_for_each(|keys| keys.check(&schema["$defs"]["Traffic"]))?;
        nested.stages.iter().try_for_each(|keys| keys.check(&schema["$defs"]["Load"]))?;
        // Read group by group, because serde's flattening would lose the line of a bad value.
        let Lists::<Traffic, Load> { classes, stages } = parse(text)?;
        Ok(Plan {
            server: parse(text)?,
            traffic: parse(text)?,
            load: parse(text)?,
            replay: parse(text)?,
            gates: parse(text)?,
            client: parse(text)?,
            classes,
            stages,
        })
    }

    /// The plan without its secrets, and without what holds for one run only.
    pub(crate) fn to_yaml(&self) -> anyhow::Result<String> {
        let mut plan = self.clone();
        plan.hide_secrets();
        (plan.client.out, plan.client.start_at) = (None, None);
        let mut options = set_options(&plan);
        for list in ["classes", "stages"] {
            for item in options.get_mut(list).and_then(Value::as_array_mut).into_iter().flatten() {
                *item = set_options(item).into();
            }
        }
        Ok(serde_saphyr::to_string(&options)?)
    }

    pub fn schema() -> Value {
        fn finish(object: &mut Value) {
            object["additionalProperties"] = false.into();
            // An absent key has the default that its description gives, not the empty one of its field.
            for (_, property) in object["properties"].as_object_mut().into_iter().flatten() {
                property.as_object_mut().and_then(|property| property.shift_remove("default"));
            }
        }

        let mut schema = schemars::schema_for!(Plan).to_value();
        finish(&mut schema);
        schema["$defs"].as_object_mut().into_iter().flatten().for_each(|(_, definition)| finish(definition));
        schema
    }

    /// Makes the paths of input files absolute, so that the saved plan replays from anywhere.
    pub fn anchor_paths(&mut self, folder: &Path) {
        let server = &mut self.server;
        for path in [&mut server.api_key_file, &mut server.ca_file, &mut server.client_cert, &mut server.client_key] {
            *path = path.take().map(|path: PathBuf| folder.join(path));
        }
        let traffic = self.classes.iter_mut().chain([&mut self.traffic]);
        let sources =
            traffic.flat_map(|traffic| [&mut traffic.dataset, &mut traffic.corpus]).chain([&mut self.replay.trace]);
        let local = sources.flatten().filter(|source| !source.contains("://"));
        // A tokenizer that is no file here is a name on the hub.
        for source in local.chain(self.client.tokenizer.as_mut().filter(|name| folder.join(name).exists())) {
            *source = folder.join(&source).to_string_lossy().into_owned();
        }
    }
}

fn parse<T: DeserializeOwned>(text: &str) -> anyhow::Result<T> {
    // A snippet of the file could show a secret.
    let options = serde_saphyr::options! { with_snippet: false, strict_booleans: false };
    serde_saphyr::from_str_with_options(text, options)
        .map_err(|error| anyhow!("{}", error.render_with_formatter(&serde_saphyr::UserMessageFormatter)))
}

/// The keys of one mapping, each with its place in the file.
#[derive(Default)]
struct Keys(Vec<Spanned<String>>);

impl Keys {
    fn check(&self, schema: &Value) -> anyhow::Result<()> {
        let known = || schema["properties"].as_object().into_iter().flatten().map(|(key, _)| key.as_str());
        let Some(key) = self.0.iter().find(|key| known().all(|known| known != key.value)) else { return Ok(()) };
        let (line, name) = (key.referenced.line(), &key.value);
        if Plan::schema()["properties"].get(name).is_some() {
            bail!("line {line}: `{name}` holds for the whole run: move it to the top of the plan");
        }
        let spelt = name.to_lowercase().replace('-', "_");
        let likeness =
            |known: &str| strsim::normalized_damerau_levenshtein(known, &spelt) + strsim::jaro_winkler(known, &spelt);
        let nearest = known().max_by(|a, b| likeness(a).total_cmp(&likeness(b))).unwrap_or_default();
        // `api_key:VALUE` without its space is one long key.
        let name = name.split([':', '=']).next().unwrap_or_default();
        bail!("line {line}: unknown key `{name}`; the nearest valid one is `{nearest}`")
    }
}

impl<'de> Deserialize<'de> for Keys {
    fn deserialize<D: serde::Deserializer<'de>>(deserializer: D) -> Result<Keys, D::Error> {
        deserializer.deserialize_map(Keys::default())
    }
}

impl<'de> Visitor<'de> for Keys {
    type Value = Keys;

    fn expecting(&self, formatter: &mut std::fmt::Formatter) -> std::fmt::Result {
        formatter.write_str("lines of `key: value`")
    }

    fn visit_map<A: MapAccess<'de>>(mut self, mut entries: A) -> Result<Keys, A::Error> {
        while let Some((key, IgnoredAny)) = entries.next_entry()? {
            self.0.push(key);
        }
        Ok(self)
    }
}
