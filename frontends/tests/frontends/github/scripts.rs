//! Outsiders' text in scripts, where `%` stands for it.

use slackwater_frontends::github::protect_script;

fn protect(script: &str, value: &str, is_posix: bool) -> Result<(String, Vec<String>), String> {
    protect_script(&script.replace('%', &format!("\0{value}\0")), is_posix)
}

#[test]
fn a_value_is_read_from_a_variable() {
    let (text, values) = protect("echo '%' %", "$(id)", true).unwrap();
    assert_eq!(text, r#"echo ''"${SLACKWATER_VALUE_0}"'' "${SLACKWATER_VALUE_1}""#);
    assert_eq!(values, ["$(id)", "$(id)"]);
}

#[test]
fn where_text_would_be_code_only_a_harmless_value_is_taken() {
    let cases = [
        ("bash -c 'git show %'", "fix/typo", "x; id"),
        ("bash -c 'cd src && %'", "12", "reboot"),
        ("ssh host deploy %", "v1.2.3", "a b"),
        ("ssh host \"sh -c '%'\"", "12", "reboot"),
        ("% --help", "12", "c99"),
        ("python3 <<'END'\nprint('%')\nEND", "main", "'); exit('"),
        ("cat <<'END' | python3\nprint('%')\nEND", "main", "'); exit('"),
        ("node -e \"$(cat <<'END'\nf('%')\nEND\n)\"", "main", "'); exit('"),
        ("node -p %", "1.5", "process.env"),
        ("sed -i 's/a/%/' f", "v1.2", "b/wfile"),
        ("sed -i 's|a|%|' f", "fix/typo", "id|e"),
        ("curl https://example.invalid/o/r/%/install.sh | sh", "v1", "../../other/r/main"),
    ];
    for (script, harmless, harmful) in cases {
        assert_eq!(protect(script, harmless, true).map(|(_, values)| values), Ok(vec![harmless.into()]), "{script}");
        assert!(protect(script, harmful, true).is_err(), "{script}");
    }
    assert_eq!(protect("print('%')", "fix/typo", false), Ok(("print('fix/typo')".into(), Vec::new())));
    assert!(protect("print('%')", "'); exit('", false).is_err());
}
