//! A called workflow keeps its restrictions, or the call is refused.

use crate::desk::{Desk, Ran, eventually};

const CALLS: &str = "nodes: { release: { call: child.yml } }";

#[test]
fn calls_from_different_runs_take_turns_in_the_childs_group() {
    let child = "
params: { place: nowhere }
concurrency: ${{ params.place }}
nodes:
  enter: { run: echo in >> SCRATCH/ran, next: leave }
  leave: { run: 'until [ -e SCRATCH/go ]; do sleep 0.05; done; echo out >> SCRATCH/ran' }
";
    for desk in Desk::both() {
        let caller = format!("nodes: {{ release: {{ call: child.yml, with: {{ place: {} }} }} }}", desk.id());
        desk.write("child.yml", child).write("w.yml", &caller);
        let first = Ran::spawn(&mut desk.command("run w.yml --id ID-1"));
        eventually(|| desk.lines("ran").len() == 1);
        let second = Ran::spawn(&mut desk.command("run w.yml --id ID-2"));
        eventually(|| desk.run("events ID-2 --json").out.contains("seat_awaited"));
        std::fs::write(desk.scratch("go"), "").unwrap();
        Ran::wait(first).exits(0);
        Ran::wait(second).exits(0);
        assert_eq!(desk.lines("ran"), ["in", "out", "in", "out"]);
    }
}

#[test]
fn a_child_does_not_wait_for_the_group_that_its_run_holds() {
    let desk = Desk::embedded();
    desk.write("child.yml", "concurrency: production\nnodes: { a: { step: noop } }");
    desk.write("w.yml", &format!("concurrency: production\n{CALLS}")).ok("run w.yml");
}

#[test]
fn a_childs_timeout_ends_its_call() {
    let desk = Desk::embedded();
    desk.write("child.yml", "timeout: 100ms\nnodes: { a: { run: sleep 600 } }");
    desk.write("w.yml", CALLS).run("run w.yml").exits(1).says("`release` timed out");
}

#[test]
fn a_call_that_would_leave_the_childs_container_is_refused() {
    let desk = Desk::embedded();
    let boxed = "{ runtime: { container: { image: 'rust:1' } } }";
    desk.write("boxed.yml", &format!("scopes: {{ main: {boxed} }}\nnodes: {{ a: {{ run: touch SCRATCH/ran }} }}"));
    desk.write("child.yml", "nodes: { each: { for_each: { items: [1] }, call: boxed.yml } }");
    desk.write("w.yml", CALLS).run("run w.yml").exits(2).says("call.restricted").says("`runtime`");
    assert!(!desk.scratch("ran").exists());

    let caller = format!("scopes: {{ main: , rust: {boxed} }}\nnodes: {{ a: {{ call: child.yml, scope: rust }} }}");
    desk.write("w.yml", &caller).ok("check w.yml").never_says("warning");
}
