//! What must be right and safe with no option set.

mod commands;
mod growth;
mod guards;
mod injection;
mod secrets;
mod stuck;
mod triggers;
mod values;
