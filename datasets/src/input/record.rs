//! One row of any container: named cells that are decoded only when asked for.

use std::borrow::Cow;

use anyhow::{Result, anyhow, bail};

use super::json;

#[derive(Debug, Clone, Copy)]
pub(crate) enum Cell<'a> {
    /// One JSON value as written.
    Json(&'a str),
    Text(&'a str),
}

pub(crate) struct Record<'a> {
    pub(super) fields: Vec<(Cow<'a, str>, Cell<'a>)>,
    /// From a table with semicolons, where a point in a number may well group thousands.
    pub(crate) semicolons: bool,
}

impl<'a> Cell<'a> {
    /// The cell as text: a string's content, a number as written, nothing for null.
    pub(crate) fn text(self) -> Result<Cow<'a, str>> {
        match self {
            Self::Text(text) => Ok(text.into()),
            Self::Json("null") => Ok("".into()),
            Self::Json(value) => match value.as_bytes().first() {
                Some(b'"') => json::string(value),
                Some(b'0'..=b'9' | b'-') => Ok(value.into()),
                _ if matches!(value, "true" | "false") => Ok(value.into()),
                _ => bail!("{} is not text or a number; correct it or remove the row", show(value)),
            },
        }
    }

    /// Null, an empty string or an empty cell.
    pub(crate) fn is_blank(self) -> bool {
        matches!(self, Self::Json("null" | "\"\"") | Self::Text(""))
    }

    /// The cell as written, which in a table may itself be JSON.
    pub(crate) fn raw(self) -> &'a str {
        let (Self::Json(raw) | Self::Text(raw)) = self;
        raw
    }
}

impl<'a> Record<'a> {
    /// The name given to a row that is a lone value, such as a line of plain text.
    const BARE: &'static str = "prompt";

    pub(super) fn new(fields: Vec<(Cow<'a, str>, Cell<'a>)>) -> Self {
        Self { fields, semicolons: false }
    }

    pub(super) fn bare(cell: Cell<'a>) -> Self {
        Self::new(vec![(Self::BARE.into(), cell)])
    }

    /// The first of `names` that this row has, as the file spells it.
    pub(crate) fn find(&self, names: &[&str]) -> Option<String> {
        names.iter().find_map(|name| self.field(name)).map(|(name, _)| name.to_string())
    }

    pub(crate) fn get(&self, name: &str) -> Option<Cell<'a>> {
        self.field(name).map(|&(_, cell)| cell)
    }

    pub(crate) fn require(&self, name: &str) -> Result<Cell<'a>> {
        self.get(name).ok_or_else(|| anyhow!("there is no `{name}` (found {}); add it", self.list_names()))
    }

    pub(crate) fn cells(&self) -> impl Iterator<Item = (&str, Cell<'a>)> {
        self.fields.iter().map(|(name, cell)| (&**name, *cell))
    }

    /// The columns, for a message.
    pub(crate) fn list_names(&self) -> String {
        let names: Vec<_> = self.cells().filter(|(name, _)| !name.is_empty()).map(|(name, _)| show(name)).collect();
        if names.is_empty() { "no columns".to_owned() } else { names[..names.len().min(40)].join(", ") }
    }

    /// Two columns of one name leave no way to tell which was meant.
    pub(crate) fn refuse_repeated(&self, name: &str) -> Result<()> {
        match self.cells().filter(|(other, _)| *other == name).count() {
            0 | 1 => Ok(()),
            count => bail!("{count} columns are named `{name}`; rename or remove all but one"),
        }
    }

    fn field(&self, name: &str) -> Option<&(Cow<'a, str>, Cell<'a>)> {
        let exact = self.fields.iter().find(|(other, _)| other == name);
        exact.or_else(|| self.fields.iter().find(|(other, _)| same_name(other, name)))
    }
}

/// Whether two column names differ only in letter case, spaces, underscores or hyphens.
pub(crate) fn same_name(a: &str, b: &str) -> bool {
    fn letters(name: &str) -> impl Iterator<Item = char> {
        name.chars().filter(|c| !c.is_whitespace() && !matches!(c, '_' | '-')).map(|c| c.to_ascii_lowercase())
    }
    letters(a).eq(letters(b))
}

/// A value for a message: quoted, on one line and short.
pub(crate) fn show(value: &str) -> String {
    const SHOWN_CHARS: usize = 60;
    let start: String = value.chars().take(SHOWN_CHARS).map(|c| if c.is_control() { ' ' } else { c }).collect();
    format!("`{}{}`", start.trim(), if value.chars().nth(SHOWN_CHARS).is_some() { "..." } else { "" })
}
