//! Secrets stay where they belong, masking changes no result, and confined steps reach nothing of their driver's.

mod confinement;
mod files;
mod logs;
mod planted;
mod values;
