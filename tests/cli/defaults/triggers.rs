//! A trigger runs the right code, with no more trust than its sender has.
