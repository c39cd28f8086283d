//! `actions/checkout` of the run's own repository: its source snapshot, over a `.git` made from its stored history.

use bytes::Bytes;
use slackwater_engine::{Source, expr::marks};
use slackwater_executors::{
    executor::{Command, ExecutorError},
    step::StepError,
    workspace,
};
use slackwater_store::BlobId;

use crate::{
    Result,
    contexts::{Variables, text},
    history::History,
    hold,
    machine::{append, extract, pack_folder, shell},
    off_thread,
    plan::Reference,
    process::Launch,
    runner::{Level, Runner},
};

const CLASS: &str = "checkout";

/// Takes the folder, the start of the history's files' names, the commit, its ref, the origin, and another ref to
/// check out. A run that has no history gets one commit of its files.
const REPOSITORY: &str = r#"
set -e
cd "$1"
command -v git >/dev/null || { [ -z "$6" ] || { echo "checking out $6 needs git" >&2; exit 1; }; exit 0; }
rm -rf .git
git init -q .
git remote add origin "$5"
commit=$3
if [ -e "$2.pack" ]; then
  [ ! -s "$2.shallow" ] || cp "$2.shallow" .git/shallow
  git index-pack --stdin <"$2.pack" >/dev/null
  mv "$2.refs" .git/packed-refs
  rm "$2.pack"
else
  git add -A
  commit=$(git -c user.name=Slackwater -c user.email=slackwater@localhost commit-tree -m Snapshot "$(git write-tree)")
fi
case $4 in
  refs/heads/*) git symbolic-ref HEAD "$4"; git update-ref HEAD "$commit"; git update-ref "refs/remotes/origin/${4#refs/heads/}" "$commit" ;;
  refs/tags/*) git rev-parse -q --verify "$4" >/dev/null || git update-ref "$4" "$commit"; git update-ref --no-deref HEAD "$commit" ;;
  *) git update-ref --no-deref HEAD "$commit" ;;
esac
git reset -q
if [ -n "$6" ]; then
  git clean -ffdq
  branch=${6#refs/heads/}
  if git show-ref -q --verify "refs/remotes/origin/$branch"; then
    git checkout -q --force -B "$branch" "refs/remotes/origin/$branch" --
  elif [ "$branch" != "$6" ] || ! git checkout -q --force "$6" --; then
    echo "the run's copy of its repository has no $6" >&2
    exit 1
  fi
fi
git rev-parse HEAD
"#;

/// Takes the folder of a clone, and the inputs `submodules` and `lfs`. It runs in the sandbox, since the commit's author
/// chose where those files come from, and with none of the user's credentials.
const LINKED_FILES: &str = r#"
cd "$1"
fetch() { GIT_TERMINAL_PROMPT=0 git -c credential.helper= -c url.https://github.com/.insteadOf=git@github.com: "$@"; }
case $2 in
  true) fetch submodule update --init ;;
  recursive) fetch submodule update --init --recursive ;;
esac
[ "$3" != true ] || fetch lfs pull
"#;

pub(crate) fn is_checkout(reference: &Reference) -> bool {
    matches!(reference, Reference::Remote { repository, path, .. } if repository.eq_ignore_ascii_case("actions/checkout") && path.is_empty())
}

impl Runner<'_> {
    pub fn fact(&self, pointer: &str) -> String {
        self.job.contexts["github"].pointer(pointer).map(text).unwrap_or_default()
    }

    pub fn origin_url(&self) -> String {
        format!("{}/{}", self.fact("/server_url"), self.fact("/repository"))
    }

    pub fn is_own_repository(&self, name: &str) -> bool {
        name.is_empty() || name.eq_ignore_ascii_case(&self.fact("/repository"))
    }

    /// Whether a checkout's `ref` names the commit that the run is for.
    fn is_own_revision(&self, wanted: &str) -> bool {
        let is = |pointer: &&str| self.fact(pointer) == wanted;
        let is_open_pull =
            self.fact("/event_name") == "pull_request" && self.fact("/event/pull_request/merged") != "true";
        let other_names: &[&str] = match self.job.plan.fetch {
            // A tag's name may be a branch's too, and a pull request's head is not its merge.
            Some(_) if self.fact("/ref_type") == "tag" => &[],
            // The run's source stands for the pull request's head.
            None if is_open_pull => &["/ref_name", "/head_ref", "/event/pull_request/head/sha"],
            _ => &["/ref_name"],
        };
        wanted.is_empty() || ["/sha", "/ref"].iter().chain(other_names).any(is)
    }

    /// `setting` gives each of the step's inputs.
    pub async fn checkout(
        &mut self,
        setting: impl Fn(&str) -> String,
        level: &Level,
        outputs: &mut Variables,
    ) -> Result<()> {
        let (wanted, path) = (&*setting("ref"), &*setting("path"));
        let (sha, git_ref) = (self.fact("/sha"), self.fact("/ref"));
        let is_here = self.is_own_revision(wanted);
        let workspace = self.step.sandbox.workspace();
        let path = path.strip_prefix(workspace).map_or(path, |rest| rest.trim_start_matches('/'));
        if path.starts_with('/') || path.split('/').any(|name| name == "..") || wanted.starts_with('-') {
            return Err(StepError::failed(CLASS, "`path` must be inside the workspace, and `ref` must be a ref"));
        }
        outputs.insert("ref".into(), marks::marked(if is_here { &git_ref } else { wanted }).into());
        if let Source::InPlace(_) = self.job.origin.source {
            outputs.insert("commit".into(), sha.into());
            let refusal = StepError::failed(CLASS, "with --in-place no other `ref` or `path` can be checked out");
            return if is_here && matches!(path, "" | "." | "./") { Ok(()) } else { Err(refusal) };
        }
        let folder = format!("{workspace}/{path}");
        if setting("clean") != "false" {
            let script = r#"mkdir -p "$1" && find "$1" -mindepth 1 -maxdepth 1 -exec rm -rf {} +"#;
            shell(self.step, script, &[&folder], Bytes::new()).await?;
        }
        if let Some(revision) = &self.job.plan.fetch {
            let whole = !matches!(&*setting("fetch-depth"), "" | "1") || setting("fetch-tags") == "true";
            let named = if is_here { git_ref } else { self.prefer_branch(wanted).await? };
            let branch = named.strip_prefix("refs/heads/").map(str::to_owned);
            let commit = self.clone_repository(&folder, if is_here { revision } else { &named }, branch, whole).await?;
            outputs.insert("commit".into(), commit.into());
            let [submodules, lfs] = ["submodules", "lfs"].map(|name| setting(name).to_lowercase());
            let args = ["-ec", LINKED_FILES, "sh", &folder, &submodules, &lfs].map(String::from).into();
            let command = Command { program: "sh".into(), args, ..Command::default() };
            return self.execute(Launch { command, image: None, sources: Vec::new() }, level, outputs).await;
        }
        self.extract_source(&folder).await?;
        let stem = self.scratch_name();
        if let Some(history) = self.job.plan.history {
            self.copy_history(history, &stem).await?;
        }
        let origin = self.origin_url();
        let args = [folder.as_str(), &stem, &sha, &git_ref, &origin, if is_here { "" } else { wanted }];
        let commit =
            String::from_utf8_lossy(&shell(self.step, REPOSITORY, &args, Bytes::new()).await?).trim().to_owned();
        let note = if commit.is_empty() { "with no .git, since there is no git here" } else { &commit };
        self.say(&format!("Checked out the run's source: {note}")).await;
        outputs.insert("commit".into(), commit.into());
        Ok(())
    }

    async fn copy_history(&self, id: BlobId, stem: &str) -> Result<()> {
        let blobs = &hold(self.step)?.store().blobs;
        let lost = || StepError::failed(CLASS, "the repository's history is no longer stored");
        let history = blobs.get(&id).await?.and_then(|bytes| serde_json::from_slice(&bytes).ok());
        let History { pack, refs, shallow } = history.ok_or_else(lost)?;
        for piece in pack {
            append(self.step, &format!("{stem}.pack"), blobs.get(&piece).await?.ok_or_else(lost)?).await?;
        }
        self.step.sandbox.write_file(&format!("{stem}.refs"), refs.into()).await?;
        Ok(self.step.sandbox.write_file(&format!("{stem}.shallow"), shallow.into()).await?)
    }

    /// A copy of the run's source outside the workspace, for `uses: $/…`.
    pub async fn install_source(&self) -> Result<String> {
        if let Some(revision) = &self.job.plan.fetch {
            return self.install(&self.fact("/repository"), revision).await;
        }
        if let Source::InPlace(_) = self.job.origin.source {
            return Ok(self.step.sandbox.workspace().into());
        }
        let folder = format!("{}/source", self.step.sandbox.scratch());
        let mut installed = self.job.installed.lock().await;
        if !installed.contains_key("") {
            self.extract_source(&folder).await?;
            installed.insert(String::new(), folder.clone());
        }
        Ok(folder)
    }

    async fn extract_source(&self, folder: &str) -> Result<()> {
        let Source::Tree(tree) = &self.job.origin.source else {
            return Err(StepError::failed(
                CLASS,
                "the run has no source: start it in a git work tree, or pass --source",
            ));
        };
        let work = off_thread(CLASS, tempfile::tempdir).await?;
        let files = work.path().join("files");
        workspace::unpack(tree, &files, &hold(self.step)?.store().blobs).await.map_err(ExecutorError::from)?;
        let archive = off_thread(CLASS, move || pack_folder(&files).and_then(|archive| work.close().map(|()| archive)));
        extract(self.step, archive.await?, folder).await
    }
}
