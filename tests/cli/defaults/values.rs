//! In native workflows, failures carry and values arrive as they were written.
