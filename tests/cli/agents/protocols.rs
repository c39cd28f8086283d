//! What real providers ask of a request, and the odd streams that they send.

use std::time::Duration;

use serde_json::{Value, json};

use super::{models::of_each_format, provider::*, *};
use crate::desk::eventually;

const CHAT: &str = "model: own, provider: openai-compatible";
const TOO_LONG: Turn = Turn::Error(400, "", "Input length 70211 exceeds the maximum allowed input length.");

fn sent(lab: &Lab, request: usize) -> Value {
    serde_json::from_str(&lab.provider.bodies()[request]).unwrap()
}

fn chat(deltas: &[Value], finish_reason: Option<&str>) -> Turn {
    let chunk = |delta: &Value, reason| json!({"choices": [{"index": 0, "delta": delta, "finish_reason": reason}]});
    let ending = [chunk(&json!({}), finish_reason), json!("[DONE]")];
    Turn::Raw(200, deltas.iter().map(|delta| chunk(delta, None)).chain(ending).collect())
}

fn response_event(kind: &str, mut response: Value) -> Value {
    let usual = json!({"id": "r", "model": "m", "output": [], "status": kind});
    response.as_object_mut().unwrap().extend(usual.as_object().unwrap().clone());
    json!({"type": format!("response.{kind}"), "response": response})
}

fn failure_class(lab: &Lab, keys: &str) -> Value {
    lab.run_node(keys).exits(1).json()["steps"][0]["failure"]["class"].take()
}

/// The README's example, whose two agents share a thread and differ in their tools.
pub(super) fn run_the_example(model: &str) -> Lab {
    let read = call("read_file", json!({"file_path": "agent.yml"}));
    let edit = shell("echo one >> log; echo Be brief. > AGENTS.md");
    let planning = [read, say("A plan.")];
    let working = [edit, shell("echo two >> log"), TOO_LONG, say("Notes."), shell("true"), Turn::Hang, say("Done.")];
    let lab = Lab::new(planning.into_iter().chain(working));
    lab.desk.write("agent.yml", include_str!("../../../examples/agent.yml"));
    let flags = format!("--{}", model.replace(": ", " ").replace(", ", " --"));
    let mut worker = Ran::spawn(&mut lab.command(&format!("run agent.yml --id ID --auto-approve {flags}")));
    eventually(|| lab.provider.requests().len() == 8 || worker.try_wait().unwrap().is_some());
    worker.kill().unwrap();
    Ran::wait(worker).says("is summed up");
    lab.run("resume ID").exits(0).says("Done.");
    lab
}

#[test]
fn a_thread_survives_other_tools_a_compaction_and_a_killed_worker() {
    of_each_format(|model| {
        let lab = run_the_example(model);
        let bodies = lab.provider.bodies();
        assert_eq!(bodies.len(), 9, "{model}");
        assert_has(&bodies[8], &["Notes.", "Be brief."]);
        assert_has(&lab.diff(), &["+one\n+two\n"]);
        if model.contains("sonnet") {
            let thoughts: Vec<_> = bodies.iter().map(|body| body.matches("signed-thought").count()).collect();
            assert_eq!(thoughts, [0, 1, 0, 1, 2, 0, 0, 1, 0], "thoughts go back for as long as they are valid");
        }
    });
}

#[test]
fn any_model_goes_on_from_any_other() {
    of_each_format(|first| {
        for next in ["sonnet", "gpt-5.4", "gemini-flash", "bedrock/sonnet", "openai-compatible/other"] {
            let lab = Lab::new([shell("echo 1"), shell("echo 2"), Turn::Error(401, "", "no"), say("Done.")]);
            lab.run_node(&format!("agent: {{ text: Go, {first}, fallbacks: [{next}] }}")).exits(0);
        }
    });
}

#[test]
fn an_effort_is_fitted_to_the_model() {
    let cases = [
        ("claude-haiku-4-5, reasoning_effort: high, max_tokens: 4096", "/thinking/budget_tokens", json!(3072)),
        ("claude-haiku-4-5, reasoning_effort: high, max_tokens: 900", "/thinking", Value::Null),
        ("opus, reasoning_effort: none", "/output_config/effort", json!("low")),
        ("gemini-pro, reasoning_effort: minimal", "/generationConfig/thinkingConfig/thinkingLevel", json!("LOW")),
        ("gpt-5.4, reasoning_effort: minimal", "/reasoning", json!({"effort": "low"})),
        ("gpt-4.1, reasoning_effort: high", "/reasoning", Value::Null),
        ("gpt-4o-2024-11-20", "/include", Value::Null),
        (
            "bedrock/claude-haiku-4-5, reasoning_effort: medium",
            "/additionalModelRequestFields/thinking/budget_tokens",
            json!(8000),
        ),
    ];
    for (keys, pointer, expected) in cases {
        let lab = Lab::new([say("Hello.")]);
        let ran = lab.run_node(&format!("prompt: {{ text: Hi, model: {keys} }}")).exits(0);
        assert_eq!(sent(&lab, 0).pointer(pointer).unwrap_or(&Value::Null), &expected, "{keys}");
        assert_eq!(
            ran.err.contains("does not take the reasoning effort"),
            !keys.contains("haiku") && keys.contains("effort")
        );
    }
}

#[test]
fn a_name_that_ends_like_an_effort_is_sent_whole() {
    for provider in ["anthropic", "openai", "openai-compatible"] {
        let lab = Lab::new([say("Hello.")]);
        lab.run_node(&format!("prompt: {{ text: Hi, model: qwen/qwen3-max, provider: {provider} }}")).exits(0);
        let body = lab.provider.bodies().remove(0);
        assert!(body.contains(r#""model":"qwen/qwen3-max""#) && !body.contains("effort") && !body.contains("budget"));
    }
}

#[test]
fn calls_are_told_apart_however_a_server_numbers_them() {
    let part = |index: Option<u32>, id: &str, name: &str, arguments: &str| json!({"tool_calls": [{"index": index, "id": id, "function": {"name": name, "arguments": arguments}}]});
    let (a, b) = (r#"{"command": "echo a >> log"}"#, r#"{"command": "echo b >> log"}"#);
    let (head, a_tail, b_tail) = (&a[..12], &a[12..], &b[12..]);
    let whole = |first, second, ids: [&str; 2]| vec![part(first, ids[0], "shell", a), part(second, ids[1], "shell", b)];
    let streams = [
        whole(Some(1), Some(2), ["x", "y"]),
        whole(Some(0), Some(0), ["x", "y"]),
        whole(Some(0), Some(0), ["", ""]),
        whole(None, None, ["x", "y"]),
        vec![part(None, "x", "shell", head), part(None, "", "", a_tail), part(None, "y", "shell", b)],
        vec![part(Some(0), "x", "shell", head), part(Some(0), "x", "shell", a_tail), part(Some(1), "y", "shell", b)],
        vec![
            part(Some(3), "x", "shell", head),
            part(Some(4), "y", "shell", head),
            part(Some(3), "", "", a_tail),
            part(Some(4), "", "", b_tail),
        ],
    ];
    for stream in streams {
        let lab = Lab::new([chat(&stream, Some("stop")), say("Done.")]);
        lab.run_node(&format!("agent: {{ text: Go, {CHAT} }}")).exits(0);
        assert!(lab.diff().ends_with("@@ -0,0 +1,2 @@\n+a\n+b\n"), "{stream:?}");
    }
}

#[test]
fn a_gateway_gets_its_reasoning_back_whole_and_is_asked_to_cache_for_claude() {
    let detail = |text, signature| {
        json!({"reasoning": text, "reasoning_details": [
            {"type": "reasoning.text", "index": 0, "text": text, "signature": signature}]})
    };
    let call = json!({"tool_calls": [{"index": 0, "id": "x", "function": {"name": "glob", "arguments": "{}"}}]});
    let lab = Lab::new([chat(&[detail("Let ", ""), detail("me.", "sig"), call], Some("tool_calls")), say("Done.")]);
    let catalogue =
        format!("providers.gate = {{ protocol = 'chat', url = '{}/v1', cache_control = true }}", lab.provider.url);
    let mut run = lab.node("agent: { text: Go, provider: gate, model: anthropic/claude-next }");
    Ran::of(run.env("SLACKWATER_MODELS", catalogue)).exits(0);
    let (request, whole) = (sent(&lab, 1), detail("Let me.", "sig"));
    assert_eq!(request["messages"][2]["reasoning_details"], whole["reasoning_details"]);
    assert_eq!(
        (&request["messages"][2]["reasoning_content"], &request["cache_control"]["type"]),
        (&Value::Null, &json!("ephemeral"))
    );
}

#[test]
fn only_a_known_ending_makes_a_reply_whole() {
    let words = |text: &str, reason| chat(&[json!({ "content": text })], reason);
    let lab = Lab::new([words("Half", Some("insufficient_system_resource")), chat(&[], None), words("Whole.", None)]);
    lab.run_node(&format!("prompt: {{ text: Go, {CHAT} }}")).exits(0);
    assert_eq!((lab.provider.requests().len(), &lab.output()["text"]), (3, &json!("Whole.")));
}

#[test]
fn what_a_stream_reports_after_its_status_is_not_tried_again_in_vain() {
    let failed = |code, message| response_event("failed", json!({"error": {"code": code, "message": message}}));
    let filtered = response_event("incomplete", json!({"incomplete_details": {"reason": "content_filter"}}));
    let full = json!({"type": "message_delta", "delta": {"stop_reason": "model_context_window_exceeded"}, "usage": {}});
    let cases = [
        ("gpt-5.4", vec![failed("invalid_prompt", "Your input exceeds the context window.")], "context_full"),
        ("gpt-5.4", vec![failed("insufficient_quota", "Check your plan.")], "model_rejected"),
        ("gpt-5.4", vec![filtered], "model_refused"),
        ("sonnet", vec![full, json!({"type": "message_stop"})], "context_full"),
        ("gemini-flash", vec![json!({"promptFeedback": {"blockReason": "OTHER"}})], "model_refused"),
    ];
    for (model, events, class) in cases {
        let lab = Lab::new([Turn::Raw(200, events.into())]);
        assert_eq!(failure_class(&lab, &format!("prompt: {{ text: Go, model: {model} }}")), class, "{model}");
        assert_eq!(lab.provider.requests().len(), 1, "{model}: {class}");
    }
}

#[test]
fn commentary_is_no_part_of_the_answer() {
    let message = |phase, text| {
        let item = json!({"type": "message", "phase": phase, "content": [{"type": "output_text", "text": text}]});
        [
            json!({"type": "response.output_text.delta", "output_index": 0, "content_index": 0, "delta": text}),
            json!({"type": "response.output_item.done", "output_index": 0, "item": item}),
        ]
    };
    let events = [message("commentary", "Checking once more."), message("final_answer", "DONE")].concat();
    let lab = Lab::new([Turn::Raw(200, events.into_iter().chain([response_event("completed", json!({}))]).collect())]);
    lab.run_node("prompt: { text: Go, model: gpt-5.4 }").exits(0);
    assert_eq!(lab.output()["text"], "DONE");
}

#[test]
fn thoughts_are_counted_and_a_long_prompt_has_its_own_price() {
    let counts = json!({"promptTokenCount": 300_000, "thoughtsTokenCount": 500, "totalTokenCount": 300_500});
    let candidate = json!({"content": {"role": "model", "parts": [{"text": "Yes."}]}, "finishReason": "STOP"});
    let lab = Lab::new([Turn::Raw(200, json!([{"candidates": [candidate], "usageMetadata": counts}]))]);
    let usage = lab.run_node("prompt: { text: Go, model: gemini-pro }").exits(0).json()["usage"].take();
    assert_eq!((&usage["output_tokens"], &usage["cost_micros"]), (&json!(500), &json!(300_000 * 4 + 500 * 18)));
}

#[test]
fn a_wait_that_gemini_names_in_the_body_is_taken() {
    let info = json!({"@type": "type.googleapis.com/google.rpc.RetryInfo", "retryDelay": "2s"});
    let lab = Lab::new([Turn::Raw(429, json!({"error": {"message": "Slow down.", "details": [info]}})), say("Hello.")]);
    lab.run_node("prompt: { text: Go, model: gemini-flash }").exits(0);
    let requests = lab.provider.requests();
    assert!(requests[1].at - requests[0].at >= Duration::from_secs(2));
}

#[test]
fn an_overload_is_waited_out_unless_there_is_a_fallback() {
    let busy = |status, times| vec![Turn::Error(status, "retry-after-ms: 1\r\n", "Overloaded"); times];
    let lab = Lab::new([busy(529, 7), vec![shell("true")], busy(500, 6), vec![say("Done.")]].concat());
    lab.run_node("agent: Go").exits(0);
    let lab = Lab::new([busy(529, 5), vec![say("Done.")]].concat());
    lab.run_node("agent: { text: Go, fallbacks: [openai] }").exits(0).says("going on with openai");
    assert_eq!(failure_class(&Lab::new(busy(500, 5)), "prompt: Go"), "transient");
}

#[test]
fn bedrock_takes_a_key_or_signs_with_the_workers_role() {
    let lab = Lab::new([say("Hello.")]);
    Ran::of(lab.node("prompt: { text: Hi, provider: bedrock }").env("AWS_BEARER_TOKEN_BEDROCK", KEY)).exits(0);
    let path = "/model/global.anthropic.claude-sonnet-5-5/converse-stream";
    assert_has(&lab.provider.requests()[0].head, &[path, &format!("Bearer {KEY}")]);

    let Some(lab) = Lab::hosted(&[say("Hello.")]) else { return };
    lab.run_node("prompt: { text: Hi, provider: bedrock }").exits(0);
    assert_has(&lab.provider.requests()[0].head, &[path, "/us-east-1/bedrock/aws4_request", "x-amz-security-token"]);
}
