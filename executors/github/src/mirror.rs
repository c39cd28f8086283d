//! Other repositories, fetched with git and kept as one tar file for each commit.

use std::{
    fs::{self, File},
    io::{self, Read},
    path::{Path, PathBuf},
    process::{Command, Stdio},
};

use tempfile::TempDir;

use crate::{commits::trial_merge, machine::pack_folder};

pub struct Mirror {
    /// A repository is fetched from this with `/OWNER/NAME` after it. It may be a folder.
    url: String,
    dir: PathBuf,
    logs_in: bool,
}

/// Git in that folder, whatever repository a hook's variables name, and with none of the user's credentials.
pub fn git(dir: &Path) -> Command {
    let mut git = slackwater_executors::executor::host::helper_command("git");
    for name in ["GIT_DIR", "GIT_WORK_TREE", "GIT_INDEX_FILE", "GIT_COMMON_DIR", "GIT_ASKPASS", "SSH_ASKPASS"] {
        git.env_remove(name);
    }
    git.current_dir(dir).env("GIT_TERMINAL_PROMPT", "0").stdin(Stdio::null());
    git.args(["-c", "credential.helper=", "-c", "http.lowSpeedLimit=1", "-c", "http.lowSpeedTime=60"]);
    git
}

/// What the command printed, or its complaint.
pub(crate) fn output(command: &mut Command) -> io::Result<String> {
    let output = command.output()?;
    match output.status.success() {
        true => Ok(String::from_utf8_lossy(&output.stdout).into_owned()),
        false => Err(io::Error::other(String::from_utf8_lossy(&output.stderr).trim().to_owned())),
    }
}

pub(crate) fn is_commit(revision: &str) -> bool {
    revision.len() == 40 && revision.bytes().all(|byte| byte.is_ascii_hexdigit())
}

/// Names a merge that the repository does not have, which is made wherever it is fetched.
pub(crate) fn merge_revision(base: &str, head: &str) -> String {
    format!("{base}+{head}")
}

fn merge_parents(revision: &str) -> Option<(&str, &str)> {
    revision.split_once('+').filter(|(base, head)| is_commit(base) && is_commit(head))
}

/// An HTTP URL that has a user or a password in it, taken apart.
struct Login<'a> {
    scheme: &'a str,
    /// With the password, if there is one.
    user: &'a str,
    host: &'a str,
    path: &'a str,
}

impl<'a> Login<'a> {
    fn of(url: &'a str) -> Option<Self> {
        let (scheme, rest) = url.split_once("://").filter(|(scheme, _)| matches!(*scheme, "http" | "https"))?;
        let (authority, path) = rest.split_at(rest.find('/').unwrap_or(rest.len()));
        let (user, host) = authority.rsplit_once('@')?;
        Some(Self { scheme, user, host, path })
    }
}

/// Whether an address may hold a password or a token. SSH takes the name of a user, which is neither.
fn may_hold_login(url: &str) -> bool {
    let Some((before, _)) = url.rsplit_once('@') else { return false };
    match before.split_once("://") {
        Some(("file", _)) => false,
        Some(("ssh" | "git+ssh", user)) => user.contains(':'),
        Some(_) => true,
        None => !before.starts_with(['/', '.']) && before.contains(':'),
    }
}

impl Mirror {
    /// What is fetched is kept in `dir`.
    pub fn new(url: String, dir: PathBuf) -> Self {
        Self { url, dir, logs_in: true }
    }

    /// The mirror as anybody sees it. It has a folder of its own, so it is not given what was fetched with the login.
    pub(crate) fn without_login(&self) -> Self {
        Self { url: self.url.clone(), dir: self.dir.join("public"), logs_in: false }
    }

    pub(crate) fn work_folder(&self) -> io::Result<TempDir> {
        tempfile::tempdir_in(&self.dir)
    }

    /// Git that can log in to the mirror. Any user can read a command line, so the password goes in the environment.
    pub(crate) fn git(&self, dir: &Path) -> Command {
        let mut command = git(dir);
        if !self.logs_in {
            // A login may also come from `.netrc`, from a header in git's settings, or from a key for SSH.
            command.env("HOME", "/dev/null").env("GIT_CONFIG_GLOBAL", "/dev/null").env("GIT_CONFIG_NOSYSTEM", "1");
            command.env_remove("GIT_CONFIG_COUNT").env_remove("GIT_CONFIG_PARAMETERS");
            command.env("GIT_ALLOW_PROTOCOL", "https:http:git:file");
        } else if let Some(Login { scheme, user, host, .. }) = Login::of(&self.url) {
            let helper = r#"!tell() { printf 'url=%s\n' "$SLACKWATER_LOGIN"; }; tell"#;
            command.arg("-c").arg(format!("credential.{scheme}://{host}.helper={helper}"));
            // A token may stand alone, and git would then ask for a password.
            let colon = if user.contains(':') { "" } else { ":" };
            command.env("SLACKWATER_LOGIN", format!("{scheme}://{user}{colon}@{host}"));
        }
        command
    }

    pub(crate) fn remote(&self, repository: &str) -> io::Result<String> {
        if repository.split('/').any(|name| matches!(name, "" | "." | "..")) {
            return Err(io::Error::other(format!("`{repository}` is no repository's name")));
        }
        fs::create_dir_all(&self.dir)?;
        let url = match Login::of(&self.url) {
            Some(Login { scheme, host, path, .. }) => format!("{scheme}://{host}{path}"),
            None => self.url.clone(),
        };
        // The address goes on git's command line, so one with a login that was not taken out goes nowhere.
        if may_hold_login(&url) {
            return Err(io::Error::other(
                "write the login in SLACKWATER_ACTIONS_URL as `https://USER:PASSWORD@HOST`, \
                 with `%2F` for a `/` in it and `%40` for any other `@`",
            ));
        }
        Ok(format!("{}/{repository}", url.trim_end_matches('/')))
    }

    /// As `find`, for a revision that must exist.
    pub(crate) fn resolve(&self, repository: &str, revision: &str) -> io::Result<String> {
        let missing = || io::Error::other(format!("it has no tag or branch `{revision}`"));
        self.find(repository, revision)?.ok_or_else(missing)
    }

    /// The commit that a revision now names. A whole ref means only itself, and a short name a tag before a branch.
    pub(crate) fn find(&self, repository: &str, revision: &str) -> io::Result<Option<String>> {
        if is_commit(revision) || merge_parents(revision).is_some() {
            return Ok(Some(revision.to_lowercase()));
        }
        let starts: &[&str] = if revision.starts_with("refs/") { &[""] } else { &["refs/tags/", "refs/heads/", ""] };
        let spellings = |start| [format!("{start}{revision}^{{}}"), format!("{start}{revision}")];
        let names: Vec<String> = starts.iter().flat_map(spellings).collect();
        let remote = self.remote(repository)?;
        let listed = output(self.git(&self.dir).args(["ls-remote", "--", &remote]).args(&names))?;
        let commit_of = |name: &String| {
            listed.lines().filter_map(|line| line.split_once('\t')).find(|(_, found)| found == name).map(|line| line.0)
        };
        Ok(names.iter().find_map(commit_of).filter(|commit| is_commit(commit)).map(str::to_owned))
    }

    /// Brings what `resolve` gave into the repository in `dir`, and gives its commit. With `whole` come the history,
    /// the branches and the tags.
    fn fetch_into(&self, dir: &Path, remote: &str, resolved: &str, whole: bool) -> io::Result<String> {
        let parents = merge_parents(resolved);
        let mut fetch = self.git(dir);
        fetch.args(["fetch", "-q", "--no-write-fetch-head"]);
        fetch.args(if whole { Some("--tags") } else { parents.is_none().then_some("--depth=1") });
        // A reflog would name the mirror, which is no business of the job's.
        fetch.env("GIT_REFLOG_ACTION", "fetch").args(["--", remote]).args(resolved.split('+'));
        output(fetch.args(whole.then_some("+refs/heads/*:refs/remotes/origin/*")))?;
        parents.map_or(Ok(resolved.to_owned()), |(base, head)| trial_merge(self, dir, base, head))
    }

    pub(crate) fn archive(&self, repository: &str, resolved: &str) -> io::Result<File> {
        let remote = self.remote(repository)?;
        let path = self.dir.join(format!("{}@{resolved}.tar", repository.to_lowercase().replace('/', "+")));
        if !path.exists() {
            // Made aside and moved into place, so that workers which share the folder need no lock.
            let work = self.work_folder()?;
            output(git(work.path()).args(["init", "-q"]))?;
            let commit = self.fetch_into(work.path(), &remote, resolved, false)?;
            output(git(work.path()).args(["archive", "-o", "files.tar", &commit]))?;
            fs::rename(work.path().join("files.tar"), &path)?;
        }
        File::open(path)
    }

    /// A tar file of a work tree with its `.git`, and the commit that it is at.
    pub(crate) fn work_tree(
        &self,
        repository: &str,
        resolved: &str,
        origin: &str,
        branch: Option<&str>,
        whole: bool,
    ) -> io::Result<(File, String)> {
        let remote = self.remote(repository)?;
        let work = self.work_folder()?;
        let files = work.path().join("files");
        output(git(work.path()).args(["init", "-q", "files"]))?;
        output(git(&files).args(["remote", "add", "origin", origin]))?;
        let commit = self.fetch_into(&files, &remote, resolved, whole)?;
        let head = branch.map_or(vec!["--detach"], |branch| vec!["-B", branch]);
        output(git(&files).args(["checkout", "-q"]).args(head).arg(&commit))?;
        Ok((pack_folder(&files)?, commit))
    }

    /// Up to `limit` bytes of one file.
    pub fn read(&self, repository: &str, revision: &str, path: &str, limit: usize) -> io::Result<Vec<u8>> {
        let mut archive = tar::Archive::new(self.archive(repository, &self.resolve(repository, revision)?)?);
        for entry in archive.entries()? {
            let entry = entry?;
            if entry.path()? == Path::new(path) {
                let mut bytes = Vec::new();
                return entry.take(limit as u64).read_to_end(&mut bytes).map(|_| bytes);
            }
        }
        Err(io::Error::other("the repository has no such file"))
    }
}
