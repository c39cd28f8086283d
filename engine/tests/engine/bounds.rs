//! An expression is refused before it takes too much memory or work.

use serde_json::Value;

use crate::sketch::*;

fn call<const N: usize>(name: &str, arguments: [Expr; N]) -> Expr {
    Expr::call(name, arguments)
}

/// `input` is `value`, which costs nothing to read however often.
fn error_of(expr: &Expr, value: &Value) -> String {
    struct Input<'a>(&'a Value);
    impl slackwater_engine::expr::Environment for Input<'_> {
        fn find(&self, _: Binding) -> slackwater_engine::expr::Found<'_> {
            slackwater_engine::expr::Found::Borrowed(self.0)
        }
    }
    expr.evaluate(&Input(value)).err().map(|error| error.0).unwrap_or_default()
}

fn input() -> Expr {
    Binding::Input.into()
}

#[test]
fn memory_is_counted_across_arguments_operands_and_levels() {
    let text = json!("x".repeat(8 << 20));
    let copy = || call("to_string", [input()]);
    let nested = |wrap: fn(Expr, Expr) -> Expr| (0..45).fold(lit(0), |inner, _| wrap(copy(), inner));
    for expr in [
        Expr::call("format", std::iter::once(lit("")).chain((0..45).map(|_| copy()))),
        nested(|copy, inner| copy.binary(Operator::Eq, inner)),
        nested(|copy, inner| copy.get(inner)),
        nested(|copy, inner| call("len", [call("default", [copy, inner])])),
        nested(|copy, inner| call("len", [Expr::List(vec![copy, inner])])),
    ] {
        assert!(error_of(&expr, &text).contains("more memory"));
    }
    let one_at_a_time = Expr::List((0..45).map(|_| call("type_of", [copy()])).collect());
    assert_eq!(error_of(&one_at_a_time, &text), "");
}

#[test]
fn a_function_that_multiplies_its_argument_is_refused_before_it_builds_it() {
    let objects = json!(format!("[{}0]", "{},".repeat(1 << 20)));
    assert!(error_of(&call("from_json", [input()]), &objects).contains("more memory"));
    let deep = (0..60).fold(json!(vec![0; 200_000]), |inner, _| json!([inner]));
    assert!(error_of(&call("to_pretty_json", [input()]), &deep).contains("larger than the limit"));
}

#[test]
fn work_is_counted_across_calls_and_inside_searches() {
    let text = json!("x".repeat(8 << 20));
    let items = || call("range", [lit(1_000)]);
    for expr in [
        Expr::All((0..300).map(|_| call("starts_with", [input(), lit("x")])).collect()),
        Expr::All((0..300).map(|_| input().binary(Operator::Eq, input())).collect()),
        call("pluck", [items(), input()]),
        call("loose_contains", [items(), input()]),
        call("matches", [input(), lit("[a-x]{1000}y")]),
        call("matches", [lit(""), input()]),
        call("reject_matches", [Expr::List(vec![input()]), lit("[a-x]{1000}y")]),
    ] {
        assert!(error_of(&expr, &text).contains("more work"));
    }
    assert_eq!(error_of(&call("matches", [input(), lit(r"^y\w+@\w+")]), &text), "");
}
