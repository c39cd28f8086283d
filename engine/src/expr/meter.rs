//! Bounds the memory and the work of one evaluation. Both are counted from the values, so a replay counts the same.

use std::cell::Cell;

use serde_json::Value;

use super::Found;
use crate::{json, limits};

/// About the bytes that any value takes, that a key adds, and that an object's table adds.
const VALUE: usize = 72;
const KEY: usize = 48;
const OBJECT: usize = 256;

pub(super) struct Meter {
    held: Cell<usize>,
    work_left: Cell<usize>,
}

impl Meter {
    pub fn new(work: usize) -> Self {
        Self { held: Cell::new(0), work_left: Cell::new(work) }
    }

    /// Counts work that is about to be done. Its unit is about that of reading a byte.
    pub fn spend(&self, work: usize) -> Result<(), String> {
        let left = self.work_left.get().checked_sub(work);
        self.work_left.set(left.ok_or("the expression takes more work than the limit allows; do that in a step")?);
        Ok(())
    }

    /// Counts memory that stays in use until a [`release`](Self::release), and the work of filling it.
    pub fn hold(&self, bytes: usize) -> Result<(), String> {
        self.has_room(bytes)?;
        self.held.set(self.held.get() + bytes);
        self.spend(bytes)
    }

    /// Holds the memory that a table is about to take as one value. Its fields may all share one large output.
    pub fn hold_table(&self, found: &Found) -> Result<(), String> {
        let Found::Table(table) = found else { return Ok(()) };
        table.names().into_iter().try_for_each(|name| {
            let field = table.field(name);
            self.hold(KEY + field.as_value().map_or(OBJECT, footprint))?;
            self.hold_table(&field)
        })
    }

    pub fn has_room(&self, bytes: usize) -> Result<(), String> {
        if self.held.get().saturating_add(bytes) > limits::EXPRESSION_MEMORY {
            let limit = limits::EXPRESSION_MEMORY >> 20;
            return Err(format!("the expression needs more memory than the limit of {limit} MiB"));
        }
        Ok(())
    }

    pub fn held(&self) -> usize {
        self.held.get()
    }

    /// Frees all that was taken since [`held`](Self::held) gave this.
    pub fn release(&self, held: usize) {
        self.held.set(held);
    }
}

/// About the bytes that a value takes in memory, which for small items is many times its size as JSON.
pub(super) fn footprint(value: &Value) -> usize {
    VALUE
        + match value {
            Value::String(text) => text.len(),
            Value::Array(items) => items.iter().map(footprint).sum(),
            Value::Object(fields) => {
                OBJECT + fields.iter().map(|(key, field)| KEY + key.len() + footprint(field)).sum::<usize>()
            }
            _ => 0,
        }
}

/// About the [`footprint`] that this JSON would have once it is read.
pub(super) fn footprint_of_json(text: &str) -> usize {
    let of_token = |token: &str| VALUE + if token == "{" { OBJECT } else { token.len() };
    json::tokens(text).map(|token| of_token(&text[token])).sum()
}
