//! Outsiders' text never runs as code.
