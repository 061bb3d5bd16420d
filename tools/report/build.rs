//! Packs the page's scripts: plotly.js, taken from the `plotly` crate, and our own.

use std::error::Error;
use std::io::Write;
use std::path::PathBuf;
use std::{env, fs};

use base64::prelude::{BASE64_STANDARD, Engine};
use flate2::Compression;
use flate2::write::GzEncoder;
use sha2::{Digest, Sha256};

const OWN_SCRIPT: &str = "page/charts.js";

fn main() -> Result<(), Box<dyn Error>> {
    println!("cargo::rerun-if-changed={OWN_SCRIPT}");
    // The crate hands out script tags: plotly.js, and then MathJax, which the page has no use for.
    let tags = plotly::Plot::offline_js_sources();
    let library = tags.split_once('>').and_then(|(_, rest)| rest.split_once("</script>")).map(|(script, _)| script);
    let library = library.ok_or("the plotly crate has no script tag")?;
    let banner = library.strip_prefix("/**").and_then(|rest| rest.split_once("*/")).map(|(banner, _)| banner);
    let banner = banner.filter(|banner| banner.contains("plotly.js")).ok_or("the first script is not plotly.js")?;
    let notice: Vec<&str> = banner.split(['*', '\n']).map(str::trim).filter(|line| !line.is_empty()).collect();
    println!("cargo::rustc-env=PLOTLY_NOTICE={}", notice.join(" · "));

    // Compressed, it adds 1.9 MB to a page instead of 4.7.
    let mut packed = GzEncoder::new(Vec::new(), Compression::default());
    packed.write_all(library.as_bytes())?;
    fs::write(PathBuf::from(env::var("OUT_DIR")?).join("plotly.gz.b64"), BASE64_STANDARD.encode(packed.finish()?))?;

    let hash = |script: &str| format!("'sha256-{}'", BASE64_STANDARD.encode(Sha256::digest(script)));
    println!("cargo::rustc-env=SCRIPT_HASHES={} {}", hash(library), hash(&fs::read_to_string(OWN_SCRIPT)?));
    Ok(())
}
