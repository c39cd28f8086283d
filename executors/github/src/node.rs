//! Lends the worker's `node` to a container that has none, as GitHub's runner does.

use std::{fs::File, io, path::Path};

use bytes::Bytes;
use slackwater_executors::{
    executor::host::helper_command,
    step::{Step, StepError},
};

use crate::{
    Result,
    machine::{extract, shell},
    mirror::output,
    off_thread,
};

const CLASS: &str = "action.no_node";

/// Where the image's own libraries will not do, those that came with it are used.
const TRY: &str = r#"
if ! "$1/node" -e '' 2>/dev/null; then
  mv "$1/node" "$1/lib/node"
  printf '#!/bin/sh\nexec "%s" --library-path "%s" "%s" "$@"\n' "$1"/lib/ld-* "$1/lib" "$1/lib/node" >"$1/node"
  chmod +x "$1/node"
  "$1/node" -e ''
fi
"#;

/// Gives its path in the sandbox.
pub(crate) async fn lend(step: &Step) -> Result<String> {
    let folder = format!("{}/node", step.sandbox.scratch());
    let lent = async {
        extract(step, off_thread(CLASS, pack).await?, &folder).await?;
        shell(step, TRY, &[&folder], Bytes::new()).await
    };
    match lent.await {
        Err(StepError::Failed { message, .. }) => {
            Err(StepError::failed(CLASS, format!("there is no `node` on the job's PATH, and the worker's: {message}")))
        }
        lent => lent.map(|_| format!("{folder}/node")),
    }
}

fn pack() -> io::Result<File> {
    let node = output(helper_command("node").args(["-p", "process.execPath"]))?;
    let mut builder = tar::Builder::new(tempfile::tempfile()?);
    builder.sparse(false);
    builder.append_path_with_name(node.trim(), "node")?;
    // It fails for a static program, which needs nothing.
    let libraries = output(helper_command("ldd").arg(node.trim())).unwrap_or_default();
    for library in libraries.split_whitespace().filter(|word| word.starts_with('/')).map(Path::new) {
        builder.append_path_with_name(library, Path::new("lib").join(library.file_name().unwrap_or_default()))?;
    }
    builder.into_inner()
}
