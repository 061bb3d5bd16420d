//! A page as GitHub's Markdown, without its charts.

use std::io::Write;

use crate::page::{Block, Page};
use crate::table::Table;

impl Page {
    pub fn write_markdown(&self, out: &mut dyn Write) -> anyhow::Result<()> {
        let banner = &self.banner;
        writeln!(out, "# {}\n\n{}", escaped(&self.title), escaped(&self.facts.join(" · ")))?;
        writeln!(out, "\n**{}** {}", escaped(&banner.headline), escaped(&banner.meaning))?;
        write_list(&banner.reasons, out)?;
        if !self.answer.is_empty() {
            writeln!(out, "\n{}", escaped(&self.answer))?;
        }
        if !self.tiles.is_empty() {
            writeln!(out, "\n| | | |\n|---|--:|---|")?;
        }
        for tile in &self.tiles {
            write_row([&tile.name, &format!("{} {}", tile.value, tile.unit), &tile.detail], out)?;
        }
        for section in &self.sections {
            if section.blocks.iter().any(|block| !matches!(block, Block::Charts(_))) {
                writeln!(out, "\n## {}", escaped(&section.title))?;
            }
            for block in &section.blocks {
                match block {
                    Block::Table(table) => write_table(table, &section.title, out)?,
                    Block::List(items) => write_list(items, out)?,
                    Block::Code(code) => {
                        let longest_run = code.split(|letter| letter != '`').map(str::len).max().unwrap_or(0);
                        let fence = "`".repeat(longest_run.max(2) + 1);
                        writeln!(out, "\n{fence}\n{}\n{fence}", code.trim_end())?;
                    }
                    Block::Charts(_) => {}
                }
            }
        }
        Ok(())
    }
}

/// One line that holds no markup.
fn escaped(text: &str) -> String {
    let text = text.trim();
    // After nothing but digits, these would begin a list.
    let list_marker = text.find(|letter: char| !letter.is_ascii_digit());
    let opens_list = |at, letter| Some(at) == list_marker && "-+.)".contains(letter) && text[at + 1..].starts_with(' ');
    let mut line = String::new();
    for (at, letter) in text.char_indices() {
        if "\\`*_[]<>|&~#$".contains(letter) || opens_list(at, letter) {
            line.push('\\');
        }
        line.push(if letter.is_control() { ' ' } else { letter });
    }
    line
}

fn write_list(items: &[String], out: &mut dyn Write) -> std::io::Result<()> {
    if !items.is_empty() {
        writeln!(out)?;
    }
    items.iter().try_for_each(|item| writeln!(out, "- {}", escaped(item)))
}

fn write_row(cells: impl IntoIterator<Item = impl ToString>, out: &mut dyn Write) -> std::io::Result<()> {
    let cells: Vec<String> = cells.into_iter().map(|cell| escaped(&cell.to_string())).collect();
    writeln!(out, "| {} |", cells.join(" | "))
}

fn write_table(table: &Table, section_title: &str, out: &mut dyn Write) -> std::io::Result<()> {
    if table.title != section_title {
        writeln!(out, "\n### {}", escaped(&table.title))?;
    }
    writeln!(out)?;
    write_row(&table.headings, out)?;
    let rule: String = table.headings.iter().map(|heading| if heading.of_numbers { "--:|" } else { "---|" }).collect();
    writeln!(out, "|{rule}")?;
    table.rows.iter().try_for_each(|row| write_row(row, out))?;
    if table.left_out > 0 {
        writeln!(out, "\n{} more rows are in summary.json.", table.left_out)?;
    }
    Ok(())
}
