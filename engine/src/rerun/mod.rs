//! What a retry or a fork takes from the run that it starts from.

mod files;
mod fork;
mod retry;

pub(crate) use self::files::{Stay, Version};
pub use self::{
    fork::{ForkError, ForkPoint, History},
    retry::Keeper,
};
