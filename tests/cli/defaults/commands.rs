//! A command acts on what its user saw, and shows only what is safe to show.
