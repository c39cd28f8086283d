//! The side of a run that does work: the worker, the executors that give it places to run steps, and the step kinds.

pub mod executor;
pub mod shortage;
pub mod step;
pub mod worker;

pub use slackwater_trees as workspace;
