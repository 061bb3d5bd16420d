//! Names a file on the hub. Every part ends up in a path, so none may climb out of the cache.

use anyhow::{Result, bail, ensure};

use super::RepoKind;
use crate::input::show;

#[derive(Debug, PartialEq)]
pub(super) struct Address {
    pub(super) kind: RepoKind,
    pub(super) repo: String,
    pub(super) revision: String,
    pub(super) file: String,
}

impl Address {
    pub(super) fn new(kind: RepoKind, repo: &str, file: &str) -> Result<Self> {
        let (repo, revision) = repo.split_once('@').unwrap_or((repo, "main"));
        let revision = revision.replace("%2F", "/").replace("%2f", "/");
        let allowed = |byte: u8| byte.is_ascii_alphanumeric() || b"-_./".contains(&byte);
        // The cache writes "/" as "--", so a name with "--" could pass for another repository.
        let is_repo = stays_inside(repo) && repo.bytes().all(allowed) && repo.matches('/').count() < 2;
        ensure!(is_repo && !repo.contains("--"), "{} is not a repository's name; write OWNER/NAME", show(repo));
        ensure!(stays_inside(&revision), "{} is not a revision; give a branch, a tag or a commit", show(&revision));
        ensure!(stays_inside(file), "{} is not a file in a repository; give its path from the top", show(file));
        Ok(Self { kind, repo: repo.to_owned(), revision, file: file.to_owned() })
    }

    pub(super) fn parse(source: &str) -> Result<Self> {
        let parts: Vec<_> = source.strip_prefix("hf://datasets/").unwrap_or_default().split('/').collect();
        // The hub's own branches have slashes in their names.
        let repo_parts = match parts[..] {
            [_, name, "convert" | "pr", _, _, ..] if name.ends_with("@refs") => 4,
            [_, _, _, ..] => 2,
            _ => bail!("name one file of a dataset, as in hf://datasets/OWNER/NAME/PATH/TO/FILE"),
        };
        let (repo, file) = parts.split_at(repo_parts);
        Self::new(RepoKind::Dataset, &repo.join("/"), &file.join("/"))
    }
}

fn stays_inside(path: &str) -> bool {
    !path.contains(|c: char| c == '\\' || c.is_control())
        && path.split('/').all(|part| !matches!(part, "" | "." | ".."))
}
