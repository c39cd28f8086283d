//! Outsiders' text never runs as code.

use serde_json::json;

use crate::desk::Desk;

#[test]
fn no_line_of_an_issue_ends_a_quoted_here_document() {
    let desk = Desk::embedded();
    let body = format!("hello\nEOF)\ntouch {}\nEOF\nrest=$(cat <<'EOF'", desk.scratch("ran").display());
    desk.write("event.json", &json!({ "issue": { "body": body } }).to_string());
    let workflow = r#"
on: issues
jobs:
  one:
    runs-on: ubuntu-latest
    steps:
      - run: |
          body=$(cat <<'EOF'
          $HOME ${{ github.event.issue.body }}
          EOF
          )
          printf %s "$body" > SCRATCH/body
"#;
    desk.write("w.yml", workflow).ok("run w.yml --payload event.json");
    assert_eq!(desk.lines("body").join("\n"), format!("$HOME {body}"));
    assert!(!desk.scratch("ran").exists());
}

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
