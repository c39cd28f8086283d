//! In DOT pipelines and agents, a guard with no clear yes is a no.

mod commands;
mod files;
mod models;
mod slips;
