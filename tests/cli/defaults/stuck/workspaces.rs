//! Where a workspace is, what a wait does to it, and what becomes of the files of isolated items.

use std::fs;

use serde_json::json;

use crate::desk::{Desk, Ran};

#[test]
fn a_retry_has_each_workspace_at_its_first_path() {
    // The retry never opens `first`, and so numbers the other scopes differently.
    let workflow = r#"
scopes: { main: {}, first: {} }
nodes:
  before: { scope: first, run: 'true', next: setup }
  setup:
    for_each: { items: [a, b], isolate: true, until: use }
    run: 'echo ${{ item }} > data; ln -s "$PWD/data" link'
    next: use
  use: { run: 'test -e SCRATCH/mended; cat link >> SCRATCH/read' }
"#;
    for desk in Desk::both() {
        desk.write("w.yml", workflow).run("run w.yml --id ID").exits(1);
        desk.run("retry ID --id ID2").exits(1);
        fs::write(desk.scratch("mended"), "").unwrap();
        desk.ok("retry ID2");
        let mut read = desk.lines("read");
        read.sort();
        assert_eq!(read, ["a", "b"]);
    }
}

#[test]
fn two_retries_at_once_take_turns_in_the_workspace() {
    let workflow = r#"
nodes:
  setup: { run: 'touch data; ln -s "$PWD/data" link', next: use }
  use: { run: 'test -e SCRATCH/mended; echo $SLACKWATER_RUN >> link; sleep 2; test "$(cat data)" = $SLACKWATER_RUN' }
"#;
    for desk in Desk::both() {
        desk.write("w.yml", workflow).run("run w.yml --id ID").exits(1);
        fs::write(desk.scratch("mended"), "").unwrap();
        let retries = ["retry ID --id ID1", "retry ID --id ID2"].map(|words| Ran::spawn(&mut desk.command(words)));
        retries.into_iter().for_each(|retry| drop(Ran::wait(retry).exits(0)));
    }
}

#[test]
fn a_short_wait_keeps_the_workspace_and_nothing_that_a_restore_would_lack() {
    let look = "stat -c %i.%z file >> SCRATCH/stamps";
    for (more, exclude, is_kept) in [("mkfifo excluded", "", true), ("touch excluded", "excluded", false)] {
        let desk = Desk::embedded();
        let workflow = format!(
            "
scopes: {{ main: {{ checkpoints: {{ exclude: [{exclude}] }} }} }}
nodes:
  a: {{ run: 'touch file; {more}; {look}', next: nap }}
  nap: {{ wait: 500ms, next: b }}
  b: {{ run: '{look}; test ! -e excluded', next: last }}
  last: {{ wait: 100ms }}
"
        );
        desk.write("w.yml", &workflow).ok("run w.yml");
        let stamps = desk.lines("stamps");
        assert_eq!(stamps[0] == stamps[1], is_kept, "{more}");
        assert_eq!(fs::read_dir(desk.home().join("workspaces")).unwrap().count(), 0);
    }
}

#[test]
fn a_run_says_that_its_items_files_were_left_behind() {
    let fan =
        |script| format!("nodes: {{ make: {{ for_each: {{ items: range(3), isolate: true }}, run: '{script}' }} }}");
    for desk in Desk::both() {
        desk.write("w.yml", &fan("test ${{ item }} = 0 || touch out"));
        desk.ok("run w.yml --id ID").says("The files that 2 items of make changed were left behind");
        desk.ok("status ID").says("The files that 2 items of make changed were left behind");
        assert_eq!(desk.inspect("ID")["left_files"], json!({ "make": 2 }));
        desk.write("w.yml", &fan("cat w.yml > /dev/null")).ok("run w.yml").never_says("left behind");
    }
}
