//! One claim, from its grant to its end: opening the scope, following its orders, reporting its steps.

use std::{
    any::Any,
    collections::BTreeMap,
    sync::{Arc, OnceLock},
    time::Duration,
};

use futures::{FutureExt, future::OptionFuture};
use slackwater_engine::{
    Checkpoint, Claim, Event, FiringId, Instruction, Opening, Outcome, RunId, Source, Status, Steer,
};
use slackwater_store::{Store, StoreError};
use tokio::{
    sync::watch,
    task::JoinSet,
    time::{Instant, sleep_until},
};
use tokio_util::sync::CancellationToken;
use tracing::Instrument;

use super::{
    attempt::{self, End},
    opening::LazySandbox,
    orders::Orders,
    saving::{Save, Saves},
    shift::Shift,
    transcript::Transcript,
    vault::Vault,
};
use crate::step::{HoldServices, Stop};

/// How long a claim waits for its answer before the slot is better used for another.
const CLAIM_PATIENCE: Duration = Duration::from_secs(60);

/// What the attempts of one hold share.
pub(super) struct Site {
    pub shift: Arc<Shift>,
    pub run: RunId,
    pub claim: Claim,
    pub sandbox: LazySandbox,
    pub vault: Vault,
    pub transcript: Transcript,
    pub saves: Saves,
    memory: OnceLock<Box<dyn Any + Send + Sync>>,
}

impl HoldServices for Site {
    fn mask(&self, value: &str) {
        self.vault.hide(&value.into());
    }

    fn reveals_secret(&self, text: &str) -> bool {
        self.vault.sealer().masker.text(text) != text
    }

    fn store(&self) -> &Store {
        &self.shift.store
    }

    fn memory(&self) -> &OnceLock<Box<dyn Any + Send + Sync>> {
        &self.memory
    }
}

enum Ending {
    /// The run knows, or is not to be told.
    Closed,
    HandBack {
        died: bool,
    },
}

struct Finished {
    firing: FiringId,
    attempt: u32,
    end: Result<End, StoreError>,
}

/// What a running step is told.
struct Line {
    stop: watch::Sender<Stop>,
    steers: watch::Sender<Vec<Steer>>,
}

pub(super) async fn tend(shift: Arc<Shift>, run: RunId, claim: Claim, mut orders: Orders, quit: CancellationToken) {
    let (mut site, mut steps) = (None, JoinSet::new());
    let serve = async {
        let answer = shift.leave.run_until_cancelled(tokio::time::timeout(CLAIM_PATIENCE, orders.next())).await;
        match answer {
            Some(Ok(Instruction::Open(opening))) => {
                let site = site.insert(Arc::new(open(&shift, &run, &claim, opening).await));
                follow(site, &mut orders, &mut steps).await
            }
            Some(Ok(_)) => Ending::Closed,
            _ => Ending::HandBack { died: false },
        }
    };
    let ending = tokio::select! {
        biased;
        () = quit.cancelled() => None,
        ending = serve => Some(ending),
    };
    steps.shutdown().await;
    if let Some(site) = &site {
        site.sandbox.close(shift.settings.retention).await;
    }
    if let Some(Ending::HandBack { died }) = ending {
        let lost = [Event::ScopeLost { claim: claim.clone(), died }];
        quit.run_until_cancelled(shift.persist(|| shift.store.post_events(&run, &lost))).await;
    }
    shift.forget(claim.ticket);
}

async fn open(shift: &Arc<Shift>, run: &RunId, claim: &Claim, opening: Opening) -> Site {
    let hold = claim.hold;
    // An earlier hold of the scope is over, even if its last order is still on its way.
    shift.end_holds(|held, other| held == run && other.scope == hold.scope && other.epoch < hold.epoch).await;
    let (shift, run, claim, sandbox) = (shift.clone(), run.clone(), claim.clone(), LazySandbox::new(opening));
    let vault = Vault::new(&shift.settings.keys);
    Site {
        shift,
        run,
        claim,
        sandbox,
        vault,
        transcript: Transcript::default(),
        saves: Saves::default(),
        memory: OnceLock::new(),
    }
}

async fn follow(site: &Arc<Site>, orders: &mut Orders, steps: &mut JoinSet<Finished>) -> Ending {
    let leave = &site.shift.leave;
    let mut background = std::pin::pin!(async {
        let drained = async {
            leave.cancelled().await;
            tokio::time::sleep(site.shift.settings.drain).await;
        };
        tokio::select! {
            biased;
            () = drained => {}
            () = site.store_output_as_it_comes() => {}
        }
    });
    let mut lines = BTreeMap::<FiringId, Line>::new();
    let (mut finished, mut checkpoint, mut leaving) = (Vec::new(), None, false);
    let (mut reporting, mut gathered_by) = (None, Instant::now());
    loop {
        // Steps that end while a report is on its way share the next one, and its checkpoint.
        let has_results = !finished.is_empty() && (steps.is_empty() || gathered_by <= Instant::now());
        if reporting.is_none() && (has_results || !site.saves.waiting().is_empty()) {
            let saves = std::mem::take(&mut *site.saves.waiting());
            reporting = Some(report(site, std::mem::take(&mut finished), saves, checkpoint.take()).boxed());
        }
        if leaving && steps.is_empty() && reporting.is_none() {
            return Ending::HandBack { died: false };
        }
        tokio::select! {
            biased;
            () = leave.cancelled(), if !leaving => leaving = true,
            instruction = orders.next() => match instruction {
                Instruction::Run(assignment) if !leaving => {
                    let (firing, attempt) = (assignment.firing, assignment.attempt);
                    let unheard = assignment.resumption.iter().flat_map(|it| it.steers.clone()).collect();
                    let line = Line { stop: watch::Sender::new(Stop::No), steers: watch::Sender::new(unheard) };
                    let run = attempt::run(site.clone(), assignment, line.stop.subscribe(), line.steers.subscribe());
                    lines.insert(firing, line);
                    steps.spawn(run.map(move |end| Finished { firing, attempt, end }).in_current_span());
                }
                Instruction::Cancel(firing) => raise(&lines, firing, Stop::Term),
                Instruction::Kill(firing) => raise(&lines, firing, Stop::Kill),
                Instruction::Steer(firing, steer) => {
                    if let Some(line) = lines.get(&firing) {
                        line.steers.send_modify(|steers| steers.push(steer));
                    }
                }
                Instruction::Close | Instruction::Park => return Ending::Closed,
                Instruction::Open(_) | Instruction::Run(_) => {}
            },
            Some(joined) = steps.join_next() => match joined {
                Ok(step) => {
                    lines.remove(&step.firing);
                    if finished.is_empty() {
                        gathered_by = Instant::now() + site.shift.settings.report_delay;
                    }
                    finished.push(step);
                }
                Err(_) => return Ending::HandBack { died: true },
            },
            Some(reported) = OptionFuture::from(reporting.as_mut()) => match reported {
                Ok(latest) => (checkpoint, reporting) = (latest, None),
                Err(error) => {
                    (site.shift.settings.on_fault)(&error);
                    tokio::time::sleep(Duration::from_secs(1)).await;
                    return Ending::HandBack { died: !matches!(error, StoreError::Full(_)) };
                }
            },
            () = sleep_until(gathered_by), if reporting.is_none() && !finished.is_empty() => {}
            () = site.saves.added.notified() => {}
            () = &mut background => return Ending::HandBack { died: false },
            () = site.sandbox.lost() => return Ending::HandBack { died: true },
        }
    }
}

fn raise(lines: &BTreeMap<FiringId, Line>, firing: FiringId, stop: Stop) {
    if let Some(line) = lines.get(&firing) {
        line.stop.send_modify(|told| *told = stop.max(*told));
    }
}

/// Output and files are stored before the results, so that a step on record has both. Gives the latest checkpoint.
async fn report(
    site: &Site,
    mut steps: Vec<Finished>,
    mut saves: Vec<Save>,
    mut latest: Option<Checkpoint>,
) -> Result<Option<Checkpoint>, StoreError> {
    site.store_output().await?;
    let mut background = false;
    if let Some(sandbox) = site.sandbox.get() {
        match site.shift.persist(|| sandbox.checkpoint()).await {
            // A checkpoint goes into a result only once the files differ from those that the hold began with.
            Ok(Some(tree)) if latest.is_some() || site.sandbox.opening.files != Source::Tree(tree.clone()) => {
                latest = Some(Checkpoint { number: latest.map_or(0, |latest| latest.number + 1), tree });
            }
            Ok(_) => {}
            Err(error) => {
                let message = site.vault.sealer().message(&format!("its files cannot be stored: {error}"));
                for end in steps.iter_mut().flat_map(|step| &mut step.end) {
                    let output = match end {
                        End::With(outcome) if !outcome.status.is_success_like() => continue,
                        End::With(outcome) => outcome.output.clone(),
                        End::Suspended(_) => Default::default(),
                    };
                    *end = End::With(Outcome::failure("checkpoint", &message).with_output(output));
                }
                saves.drain(..).for_each(|save| drop(save.done.send(Err(message.clone()))));
            }
        }
        background = sandbox.has_background().await;
    }
    let (epoch, mut events, mut fault) = (site.claim.hold.epoch, Vec::new(), None);
    let progressed = |firing, attempt, progress| Event::StepProgressed {
        firing,
        attempt,
        epoch,
        progress: Box::new(progress),
        checkpoint: latest.clone(),
    };
    events.extend(saves.iter().map(|save| progressed(save.firing, save.attempt, save.progress.clone())));
    for Finished { firing, attempt, end } in steps {
        match end {
            Ok(End::Suspended(progress)) => events.push(progressed(firing, attempt, progress)),
            Ok(End::With(outcome)) => {
                if matches!(outcome.status, Status::Failure | Status::TimedOut) {
                    site.sandbox.note_failure();
                }
                events.push(Event::StepFinished {
                    firing,
                    attempt,
                    epoch,
                    outcome,
                    checkpoint: latest.clone(),
                    background,
                });
            }
            Err(error) => fault = Some(error),
        }
    }
    let (store, run) = (&site.shift.store, &site.run);
    if !saves.is_empty() {
        // A step goes on as soon as it is told that its progress is safe.
        site.shift.persist(|| store.post_events(run, &events)).await?;
    } else if !events.is_empty() {
        site.shift.persist(|| store.post_report(run, &events)).await?;
    }
    saves.into_iter().for_each(|save| drop(save.done.send(Ok(()))));
    fault.map_or(Ok(latest), Err)
}
