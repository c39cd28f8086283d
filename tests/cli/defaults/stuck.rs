//! Every run ends, and a shortage never repeats a step.
