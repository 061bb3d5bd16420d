//! The cache's layout: `KIND--OWNER--NAME/refs/REVISION` holds a commit, and `snapshots/COMMIT/PATH` the file.
//!
//! Files are stored in the snapshot itself, as `huggingface_hub` does where it cannot link them to blobs.

use std::fs::{self, DirBuilder, Permissions};
use std::io::{self, Read, Write};
use std::os::unix::fs::{DirBuilderExt, MetadataExt, PermissionsExt};
use std::path::{Path, PathBuf};

use anyhow::{Context, Result};
use tempfile::NamedTempFile;

use super::{Address, RepoKind, Settings};

pub(super) struct Cache<'a> {
    address: &'a Address,
    settings: &'a Settings,
}

impl<'a> Cache<'a> {
    pub(super) fn new(address: &'a Address, settings: &'a Settings) -> Self {
        Self { address, settings }
    }

    pub(super) fn find(&self) -> Option<PathBuf> {
        self.repo_folders(false).find_map(|repo| {
            let pinned = fs::read_to_string(self.ref_path(&repo)).unwrap_or_else(|_| self.address.revision.clone());
            let commits = [Some(pinned.trim()).filter(|commit| is_commit(commit)), None];
            commits.into_iter().map(|commit| self.file_path(&repo, commit)).find(|path| path.is_file())
        })
    }

    /// The file appears whole or not at all, so that two runs may fetch it at once.
    pub(super) fn store(&self, mut body: impl Read, commit: impl FnOnce() -> Option<String>) -> Result<PathBuf> {
        let (repo, mut partial) = (self.repo_folders(true))
            .find_map(|repo| Some((repo.clone(), partial_in(&repo.join("blobs")).ok()?)))
            .context("neither the cache nor the temporary folder can be written; set HF_HOME to a folder that can")?;
        io::copy(&mut body, &mut partial)
            .context("the download did not finish; check the network and the free disk space, then try again")?;
        partial.as_file().sync_all()?;
        let commit = commit().filter(|commit| is_commit(commit));
        let path = self.file_path(&repo, commit.as_deref());
        rename(partial, &path).with_context(|| format!("cannot write {}", path.display()))?;
        if let Some(commit) = commit.filter(|commit| *commit != self.address.revision) {
            // Without its ref the file is still good for this run.
            self.write_ref(&repo, &commit).ok();
        }
        Ok(path)
    }

    fn write_ref(&self, repo: &Path, commit: &str) -> io::Result<()> {
        let mut partial = partial_in(&repo.join("blobs"))?;
        partial.write_all(commit.as_bytes())?;
        rename(partial, &self.ref_path(repo))
    }

    fn repo_folders(&self, create: bool) -> impl Iterator<Item = PathBuf> {
        let kind = match self.address.kind {
            RepoKind::Model => "models",
            RepoKind::Dataset => "datasets",
        };
        let name = format!("{kind}--{}", self.address.repo.replace('/', "--"));
        let stand_in = std::iter::once_with(move || private_folder(&self.settings.temp, create)).flatten();
        self.settings.cache.clone().into_iter().chain(stand_in).map(move |root| root.join(&name))
    }

    fn ref_path(&self, repo: &Path) -> PathBuf {
        repo.join("refs").join(&self.address.revision)
    }

    fn file_path(&self, repo: &Path, commit: Option<&str>) -> PathBuf {
        let folder = match commit {
            Some(commit) => repo.join("snapshots").join(commit),
            // Some mirrors name no commit, and an invented one would mislead other readers of the cache.
            None => repo.join("unpinned").join(&self.address.revision),
        };
        folder.join(&self.address.file)
    }
}

fn is_commit(text: &str) -> bool {
    text.len() == 40 && text.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// This user's folder under `temp`, unless someone else has taken its name and could plant files in it.
fn private_folder(temp: &Path, create: bool) -> Option<PathBuf> {
    let user = tempfile::tempfile_in(temp).ok()?.metadata().ok()?.uid();
    let folder = temp.join(format!("loadstone-hub-{user}"));
    if create {
        DirBuilder::new().mode(0o700).create(&folder).ok();
    }
    let found = fs::symlink_metadata(&folder).ok()?;
    (found.is_dir() && found.uid() == user).then_some(folder)
}

/// A file that is removed unless it is renamed.
fn partial_in(folder: &Path) -> io::Result<NamedTempFile> {
    fs::create_dir_all(folder)?;
    // The umask decides, as for any file, since a cache may be shared.
    tempfile::Builder::new().suffix(".incomplete").permissions(Permissions::from_mode(0o666)).tempfile_in(folder)
}

fn rename(partial: NamedTempFile, path: &Path) -> io::Result<()> {
    fs::create_dir_all(path.parent().unwrap_or(path))?;
    partial.persist(path)?;
    Ok(())
}
