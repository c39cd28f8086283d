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
