//! In native workflows, failures carry and values arrive as they were written.

mod calls;
mod numbers;

use crate::desk::{Desk, steps};

#[test]
fn a_failure_stops_all_but_its_handlers() {
    let workflow = "
nodes:
  charge:
    run: exit 1
    parallel:
      - [{ when: timed_out(), to: remind }, ship]
      - [{ when: success(), to: announce }, refund]
      - package
  remind: { run: echo remind >> SCRATCH/ran }
  ship: { run: echo ship >> SCRATCH/ran }
  announce: { run: echo announce >> SCRATCH/ran }
  refund: { run: echo refund >> SCRATCH/ran }
  package: { for_each: { items: [a] }, if: failure() && item == 'b', run: echo package >> SCRATCH/ran, next: deploy }
  deploy: { run: echo deploy >> SCRATCH/ran }
";
    for desk in Desk::both() {
        desk.write("w.yml", workflow).run("run w.yml").exits(1);
        assert_eq!(desk.lines("ran"), ["refund"]);
    }
}

#[test]
fn a_misspelt_field_fails_its_step_before_the_script_starts() {
    let workflow = r#"
nodes:
  find: { run: 'mkdir -p SCRATCH/data/keep; echo folder=old >> "$CI_OUTPUT"', next: clean }
  clean: { run: 'rm -rf SCRATCH/data/${{ input.fodler }}' }
"#;
    for desk in Desk::both() {
        desk.write("w.yml", workflow).ok("run w.yml --dry-run");
        let run = desk.run("run w.yml --json").exits(1).says("no field `fodler`: the nearest is `folder`").json();
        assert_eq!(steps(&run), ["find success", "clean failure"]);
        assert!(desk.scratch("data/keep").exists());
    }
}

#[test]
fn a_scripts_outputs_and_typed_inputs_count_as_the_values_that_they_spell() {
    let workflow = r#"
params: { force: null }
nodes:
  scan:
    run: printf 'critical=1\napproved=false\n' >> "$CI_OUTPUT"
    set: { approved: '${{ output.approved }}' }
    parallel:
      - [{ when: output.critical == 1, to: stop }, ship]
      - { when: output.approved || kv.approved || nodes.scan.output.approved || params.force, to: force }
  stop: { run: echo stop >> SCRATCH/ran }
  ship: { run: echo ship >> SCRATCH/ran }
  force: { run: echo force >> SCRATCH/ran }
"#;
    for desk in Desk::both() {
        desk.write("w.yml", workflow).ok("run w.yml -i force=False");
        assert_eq!(desk.lines("ran"), ["stop"]);
    }
}

#[test]
fn an_expression_that_would_take_gigabytes_fails_its_node() {
    let desk = Desk::embedded();
    let ranges = vec!["range(100000)"; 2_000].join(", ");
    desk.write("w.yml", &format!("nodes:\n  a:\n    step: noop\n    config: ${{{{ len(concat({ranges})) }}}}"));
    desk.run("run w.yml").exits(1).says("more memory than the limit");
}
