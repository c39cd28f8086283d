//! Opens a hold's sandbox for the first attempt that needs it, so that a slow pull has a log and can be cancelled.

use std::sync::{
    Arc,
    atomic::{AtomicBool, Ordering::Relaxed},
};

use slackwater_engine::{Opening, graph::ValuePiece};
use slackwater_store::Pool;
use tokio::sync::OnceCell;
use tokio_util::sync::CancellationToken;

use super::hold::Site;
use crate::{
    executor::{ExecutorError, Progress, Sandbox, ScopeRequest, none::NoSandbox, settings::Retention},
    step::{StepError, StepKind},
};

pub(super) struct LazySandbox {
    pub opening: Opening,
    /// If the scope could not be opened, each step fails with the reason.
    sandbox: OnceCell<Result<Arc<dyn Sandbox>, String>>,
    opened: CancellationToken,
    failed: AtomicBool,
}

impl LazySandbox {
    pub fn new(opening: Opening) -> Self {
        Self { opening, sandbox: OnceCell::new(), opened: CancellationToken::new(), failed: AtomicBool::new(false) }
    }

    pub fn get(&self) -> Option<&Arc<dyn Sandbox>> {
        self.sandbox.get()?.as_ref().ok()
    }

    pub async fn lost(&self) {
        self.opened.cancelled().await;
        match self.get() {
            Some(sandbox) => sandbox.lost().await,
            None => std::future::pending().await,
        }
    }

    pub fn note_failure(&self) {
        self.failed.store(true, Relaxed);
    }

    pub async fn close(&self, retention: Retention) {
        match self.get() {
            Some(sandbox) if retention.keeps(self.failed.load(Relaxed)) => sandbox.retain().await,
            Some(sandbox) => sandbox.close().await,
            None => {}
        }
    }
}

impl Site {
    pub(super) async fn sandbox_for(
        &self,
        kind: &dyn StepKind,
        progress: Progress,
    ) -> Result<Arc<dyn Sandbox>, String> {
        let explain = |error| format!("scope `{}` cannot be opened: {error}", self.sandbox.opening.spec.name);
        if !kind.needs_sandbox() {
            self.prepare().await.map_err(explain)?;
            return Ok(Arc::new(NoSandbox));
        }
        let open = async || self.open(progress).await.map_err(explain);
        let sandbox = self.sandbox.sandbox.get_or_init(open).await.clone();
        self.sandbox.opened.cancel();
        sandbox
    }

    /// What every step needs, with a sandbox or without.
    async fn prepare(&self) -> Result<(), ExecutorError> {
        let (shift, opening) = (&self.shift, &self.sandbox.opening);
        self.vault.learn(shift, opening).await?;
        if let Some(label) = Pool::missing_label(&shift.settings.labels, &opening.spec) {
            let cause = format!("the worker lacks the label `{label}`; SLACKWATER_LABELS gives it labels");
            return Err(ExecutorError::Failed(cause));
        }
        Ok(())
    }

    async fn open(&self, progress: Progress) -> Result<Arc<dyn Sandbox>, ExecutorError> {
        self.prepare().await?;
        let (shift, opening) = (&self.shift, &self.sandbox.opening);
        let pool = shift.settings.describe_pool();
        let name = pool.executor_for(&opening.spec, opening.executor.as_deref());
        let missing = || ExecutorError::Failed(format!("the worker has no `{name}` executor"));
        let executor = shift.settings.executors.get(name).ok_or_else(missing)?;
        let (spec, files, blobs) = ((*opening.spec).clone(), opening.files.clone(), shift.store.blobs.clone());
        let mut request =
            ScopeRequest { progress, ..ScopeRequest::new(self.run.clone(), self.claim.hold, spec, files, blobs) };
        let pieces: Vec<_> =
            opening.spec.services.values().flat_map(|service| service.env.values()).flatten().collect();
        for piece in pieces {
            if let ValuePiece::Secret(name) | ValuePiece::OptionalSecret(name) = piece {
                let value = match (self.vault.secret(shift, name).await, piece) {
                    (Err(StepError::Failed { .. }), ValuePiece::OptionalSecret(_)) => Ok("".into()),
                    (value, _) => value,
                };
                request.secrets.insert(name.clone(), value.map_err(|error| ExecutorError::Failed(error.to_string()))?);
            }
        }
        shift.persist(|| executor.open(request.clone())).await
    }
}
