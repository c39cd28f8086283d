//! What goes into `apply` and what comes out: events in; commands for the outside and facts for readers out.

mod command;
mod event;
mod fact;
pub mod masked;
mod order;
mod progress;
mod question;
mod refusal;

pub use self::{
    command::{Command, Terms},
    event::{Checkpoint, Claim, Custody, Event, Kept, KeptOutcome, KeptPage, Record, Request, Source, Start, Verb},
    fact::{Fact, FinishedFiring, Hold, Keep},
    order::{Assignment, Instruction, Opening, Order, RouteReview},
    progress::{Progress, Resumption, Steer, StepQuestion, Usage},
    question::{Answer, Choice, Question, secret_placeholder},
    refusal::Refusal,
};
