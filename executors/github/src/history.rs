//! A repository's commits in the blob store, from which `actions/checkout` makes a working `.git`.

use std::{
    collections::{BTreeMap, BTreeSet},
    fs,
    io::{Read, Seek, Write},
    path::Path,
    sync::Arc,
};

use serde::{Deserialize, Serialize};
use slackwater_store::{BlobId, Blobs};

use crate::{
    Result,
    mirror::{git, output},
    off_thread,
};

const PIECE_BYTES: u64 = 4 << 20;

#[derive(Default, Serialize, Deserialize)]
pub(crate) struct History {
    /// A git pack, in pieces.
    pub pack: Vec<BlobId>,
    /// As lines of `.git/packed-refs`.
    pub refs: String,
    /// As `.git/shallow`.
    pub shallow: String,
}

/// Stores the work tree's `HEAD` commit. With `named`, it also stores what a clone of the origin would have, the local
/// branches and tags of those names, and all that led to them. Other local branches may be private.
pub async fn store_history(dir: &Path, named: Option<BTreeSet<String>>, blobs: &Arc<dyn Blobs>) -> Result<BlobId> {
    let dir = dir.to_owned();
    let (mut history, mut pack) = off_thread("git", move || pack(&dir, named.as_ref())).await?;
    loop {
        let piece;
        (pack, piece) = off_thread("git", move || {
            let mut piece = Vec::new();
            (&pack).take(PIECE_BYTES).read_to_end(&mut piece).map(|_| (pack, piece))
        })
        .await?;
        let is_last = piece.is_empty();
        let bytes = if is_last { serde_json::json!(history).to_string().into_bytes() } else { piece };
        let id = BlobId::of(&bytes);
        if !blobs.has(&id).await? {
            blobs.put(bytes.into()).await?;
        }
        if is_last {
            return Ok(id);
        }
        history.pack.push(id);
    }
}

/// Each ref as a clone names it, with its object.
fn chosen_refs(dir: &Path, head: &str, named: &BTreeSet<String>) -> std::io::Result<BTreeMap<String, String>> {
    let list = |args: &[String]| {
        let listed = output(git(dir).args(["for-each-ref", "--format=%(refname) %(objectname)"]).args(args))?;
        let pairs = listed.lines().filter_map(|line| line.split_once(' '));
        Ok::<Vec<_>, std::io::Error>(pairs.map(|(name, id)| (name.to_owned(), id.to_owned())).collect())
    };
    let is_named = |name: &str| named.contains(name) || name.splitn(3, '/').nth(2).is_some_and(|it| named.contains(it));
    let mut refs = BTreeMap::from_iter(list(&["refs/remotes/origin".into()])?);
    for (name, id) in list(&["refs/heads".into(), "refs/tags".into()])?.into_iter().filter(|(name, _)| is_named(name)) {
        // The user's own branch stands for the origin's.
        refs.insert(name.replacen("refs/heads/", "refs/remotes/origin/", 1), id);
    }
    // A tag on no stored commit would bring its private history along.
    let mut tips = tempfile::tempfile()?;
    refs.values().map(String::as_str).chain([head]).try_for_each(|id| writeln!(tips, "{id}"))?;
    tips.rewind()?;
    let reached = output(git(dir).args(["rev-list", "--stdin"]).stdin(tips))?;
    let reached: BTreeSet<&str> = reached.lines().collect();
    let tags =
        output(git(dir).args(["for-each-ref", "--format=%(refname) %(objectname) %(*objectname)", "refs/tags"]))?;
    for tag in tags.lines() {
        if let [name, id, target] = tag.split(' ').collect::<Vec<_>>()[..]
            && (reached.contains(id) || reached.contains(target))
        {
            refs.insert(name.to_owned(), id.to_owned());
        }
    }
    Ok(refs)
}

fn pack(dir: &Path, named: Option<&BTreeSet<String>>) -> std::io::Result<(History, fs::File)> {
    let head = output(git(dir).args(["rev-parse", "HEAD"]))?;
    let mut history = History { shallow: head.clone(), ..History::default() };
    if let Some(named) = named {
        let shallow = output(git(dir).args(["rev-parse", "--git-path", "shallow"]))?;
        history.shallow = fs::read_to_string(dir.join(shallow.trim())).unwrap_or_default();
        let refs = chosen_refs(dir, head.trim(), named)?;
        history.refs = refs.iter().map(|(name, id)| format!("{id} {name}\n")).collect();
    }
    let mut wanted = tempfile::tempfile()?;
    history.shallow.lines().try_for_each(|commit| writeln!(wanted, "--shallow {commit}"))?;
    history
        .refs
        .lines()
        .chain(head.lines())
        .try_for_each(|line| writeln!(wanted, "{}", line.split(' ').next().unwrap_or(line)))?;
    wanted.rewind()?;
    let mut pack = tempfile::tempfile()?;
    // One thread gives the same bytes each time, so an unchanged repository is not uploaded again.
    let args = ["pack-objects", "-q", "--revs", "--stdout", "--threads=1"];
    output(git(dir).args(args).stdin(wanted).stdout(pack.try_clone()?))?;
    pack.rewind()?;
    Ok((history, pack))
}
