//! The pure core: the graph IR, its expressions, and the state machine that runs it.
//!
//! Nothing here does IO, reads a clock or draws a random number, and nothing here knows a file format.

mod apply;
mod digest;
pub mod expr;
pub mod graph;
mod ids;
pub mod json;
pub mod limits;
pub mod number;
mod outcome;
mod protocol;
mod rerun;
mod rules;
mod state;
mod time;
pub mod value;

pub use self::{
    apply::{Effects, apply},
    digest::Digest,
    expr::{Binding, Expr, Operator},
    graph::Graph,
    ids::*,
    outcome::{Data, Failure, Outcome, RunError, RunStatus, Splice, Status},
    protocol::*,
    rerun::{ForkError, Keeper, fork_history},
    rules::{Rule, SEMANTICS},
    state::{Run, Seat, State},
    time::{Millis, Timestamp},
};
