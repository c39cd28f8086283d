//! Outsiders' text never runs as code.

mod chains;
mod places;
mod properties;
mod scripts;

use crate::desk::Desk;

#[test]
fn a_list_may_close_at_the_margin_of_its_key_and_zero_legs_at_once_is_no_limit() {
    let desk = Desk::embedded();
    let workflow = r#"
on: push
jobs:
  one:
    runs-on: ubuntu-latest
    strategy:
      max-parallel: 0
      matrix:
        name: [
          "é", {
            "a": "b"
        },
        ]
    steps:
      - run: |
          cat >> SCRATCH/seen <<END
          ${{ strategy.max-parallel }}
          ]
          END
"#;
    desk.write("w.yml", workflow).ok("run w.yml");
    assert_eq!(desk.lines("seen"), ["2", "]", "2", "]"]);
    desk.write("w.yml", &workflow.replace("steps:", "stepz:")).run("check w.yml").exits(2).says("w.yml:14:5");
}

#[test]
fn a_matrix_over_its_limit_is_told_the_limit() {
    let desk = Desk::embedded();
    let axis = |length: usize| format!("{:?}", Vec::from_iter(0..length));
    let workflow = "on: push
jobs:
  a: {runs-on: linux, outputs: {all: 'ALL'}, steps: [run: 'true']}
  b: {runs-on: linux, needs: a, strategy: {matrix: MATRIX}, steps: [run: 'true']}";
    for matrix in [format!(r#"{{"a": {}}}"#, axis(257)), format!(r#"{{"a": {0}, "b": {0}, "c": {0}}}"#, axis(99))] {
        for (written, code) in [(matrix.as_str(), 2), ("'${{ fromJSON(needs.a.outputs.all) }}'", 1)] {
            desk.write("w.yml", &workflow.replace("ALL", &matrix).replace("MATRIX", written));
            desk.run("run w.yml").exits(code).says("at most 256 legs").never_says("():");
        }
    }
}

#[test]
#[cfg(target_arch = "x86_64")]
fn a_job_for_arm_does_not_run_on_another_processor() {
    let desk = Desk::embedded();
    desk.write("w.yml", "on: push\njobs: {a: {runs-on: ubuntu-24.04-arm, steps: [run: touch SCRATCH/ran]}}");
    desk.run("run w.yml").exits(1).says("its worker has another processor");
    desk.ok("run w.yml --skip-unsupported");
    assert!(!desk.scratch("ran").exists());
}

#[test]
fn a_workflow_may_be_written_as_json() {
    let desk = Desk::embedded();
    let workflow = r#"{"on": "push", "jobs": {"a": {"runs-on": "linux", "steps": [{"run": "touch SCRATCH/ran"}]}}}"#;
    desk.write("w.yml", workflow).ok("run w.yml");
    assert!(desk.scratch("ran").exists());
}
