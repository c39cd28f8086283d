//! What a run about a stranger's code is kept from, and what `permissions` keep from any job.

use crate::desk::Desk;

#[test]
fn a_job_gets_no_more_of_a_token_than_its_permissions_and_its_callers_ask_for() {
    let desk = Desk::embedded();
    desk.feed("secret set GITHUB_TOKEN", "writes-all").exits(0);
    let steps = "runs-on: linux, steps: [{env: {A: '${{ github.token }}', B: '${{ secrets.github_token }}'},
      run: 'echo $GITHUB_JOB:$A:$B >>SCRATCH/seen'}]";
    desk.write("called.yml", &format!("on: workflow_call\njobs: {{called: {{permissions: write-all, {steps}}}}}"));
    let workflow = format!(
        "on: push
permissions: {{}}
jobs:
  none: {{{steps}}}
  named: {{needs: none, permissions: {{contents: none}}, {steps}}}
  call: {{needs: named, uses: ./called.yml, secrets: inherit}}
  reads: {{needs: call, permissions: read-all, {steps}}}
  writes: {{needs: reads, permissions: {{contents: read, issues: write}}, {steps}}}"
    );
    desk.write("w.yml", &workflow).ok("run w.yml").says("GITHUB_READ_TOKEN is not set");
    let writes = "writes:writes-all:writes-all";
    assert_eq!(desk.lines("seen"), ["none::", "named::", "called::", "reads:writes-all:writes-all", writes]);
    desk.feed("secret set GITHUB_READ_TOKEN", "reads-only").exits(0);
    desk.ok("run w.yml");
    assert_eq!(desk.lines("seen")[8..], ["reads:reads-only:reads-only", writes]);
}
