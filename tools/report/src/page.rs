//! A document of tiles, tables and charts, and its form as one HTML file. All its text is escaped on the way.

use std::io::Write;

use askama::Template;

use crate::chart::Chart;
use crate::table::{Cell, Table, Tone};

const STYLE: &str = include_str!("../page/style.css");
const SCRIPT: &str = include_str!("../page/charts.js");
const PACKED_PLOTLY: &str = include_str!(concat!(env!("OUT_DIR"), "/plotly.gz.b64"));
const PLOTLY_NOTICE: &str = env!("PLOTLY_NOTICE");
const SCRIPT_HASHES: &str = env!("SCRIPT_HASHES");

#[derive(Clone, Debug, Default, Template)]
#[template(path = "page.html")]
pub struct Page {
    pub title: String,
    /// Short facts under the title.
    pub facts: Vec<String>,
    pub banner: Banner,
    /// The finding in a sentence or two, or empty.
    pub answer: String,
    pub tiles: Vec<Tile>,
    pub sections: Vec<Section>,
}

/// The verdict.
#[derive(Clone, Debug, Default)]
pub struct Banner {
    pub tone: Tone,
    pub headline: String,
    pub meaning: String,
    pub reasons: Vec<String>,
}

/// A headline figure.
#[derive(Clone, Debug, Default)]
pub struct Tile {
    pub name: String,
    pub value: String,
    pub unit: String,
    pub detail: String,
    pub tone: Tone,
}

#[derive(Clone, Debug, Default)]
pub struct Section {
    pub title: String,
    /// How to read it.
    pub help: String,
    pub blocks: Vec<Block>,
}

#[derive(Clone, Debug)]
pub enum Block {
    Table(Table),
    Charts(Vec<Chart>),
    List(Vec<String>),
    Code(String),
}

impl Section {
    /// Leaves out the charts and blocks that have nothing to show, and is `None` if that is all of them.
    pub fn new(title: &str, help: &str, blocks: impl IntoIterator<Item = Block>) -> Option<Section> {
        let mut blocks = Vec::from_iter(blocks);
        blocks.retain_mut(|block| match block {
            Block::Table(table) => !table.rows.is_empty(),
            Block::Charts(charts) => {
                charts.retain(|chart| !chart.lines.is_empty());
                !charts.is_empty()
            }
            Block::List(items) => !items.is_empty(),
            Block::Code(code) => !code.is_empty(),
        });
        (!blocks.is_empty()).then(|| Section { title: title.into(), help: help.into(), blocks })
    }

    pub fn charts(&self) -> impl Iterator<Item = &Chart> {
        self.blocks.iter().flat_map(|block| if let Block::Charts(charts) = block { &charts[..] } else { &[] })
    }
}

impl Page {
    /// A page without charts carries no script.
    pub fn write_html(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        Ok(self.write_into(out)?)
    }

    fn has_charts(&self) -> bool {
        self.sections.iter().any(|section| section.charts().next().is_some())
    }
}
