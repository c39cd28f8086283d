//! What tokens see, and how long what they made lasts.

use super::*;
use crate::service::server::{ASKS, send};

#[test]
fn a_graph_has_its_workflows_text_only_for_a_token_that_may_read_files() {
    let server = Server::local("");
    let native = "result: private-1
concurrency: private-2
scopes: {main: {}, other: {services: {db: {image: private-3, env: {KEY: private-4}}}}}
nodes:
  a: {run: echo private-5, env: {A: private-6}, set: {b: private-7}, select: [{when: output == 'private-8', to: b}]}
  b: {if: input != 'private-9', for_each: {items: \"['private-10']\"}, step: noop, config: private-11, next: c}
  c: {ask: {text: private-12, choices: [private-13]}}";
    let actions = "on: push\nenv: {A: private-1}\njobs: {a: {runs-on: linux, steps: [{id: s, run: echo private-2}]}}";
    let pipeline =
        "digraph { start [shape=Mdiamond]; exit [shape=Msquare]; a [script=\"echo private-1\"]; start -> a -> exit }";
    let hook = "[[run.hooks]]\nevent = 'run_complete'\nurl = 'https://example.invalid/private-2'";
    let [read, files] = ["read", "files"].map(|right| text(&server.token_for(&[right])["token"]));
    for (path, workflow) in [("w.yml", native), ("w.yml", actions), ("w.dot", pipeline)] {
        let start = json!({ "files": { path: workflow }, "launch": { "user_settings": hook }, "dry_run": true });
        let run = text(&server.call("POST /runs", start).is(201)["id"]);
        let graph = |token: &str| send(server.anonymous(&format!("GET /runs/{run}/graph")).bearer_auth(token)).is(200);
        assert!(graph(&files).to_string().contains("private-2"));
        let outline = graph(&read);
        assert!(!outline.to_string().contains("private"), "{outline}");
        assert_eq!(outline["flows"][0]["nodes"][0]["name"], graph(&files)["flows"][0]["nodes"][0]["name"]);

        let mut draw = server.desk.command(&format!("graph {run}"));
        server.point(&mut draw);
        crate::desk::Ran::of(draw.env("SLACKWATER_TOKEN", &read)).exits(0).says("digraph");
    }
}

#[test]
fn a_callback_ends_with_the_token_that_made_it() {
    for server in Server::both() {
        server.push(ASKS);
        let run = server.run(json!({}));
        server.reach(&run, "waiting");
        let tokens = [(); 2].map(|()| server.token_for(&["answer"]));
        let [revoked, kept] = tokens.each_ref().map(|token| {
            let request = server.anonymous(&format!("POST /runs/{run}/callbacks")).bearer_auth(text(&token["token"]));
            format!("POST {}", text(&send(request.json(&json!({}))).is(201)["path"]))
        });
        send(server.request(&format!("DELETE /tokens/{}", text(&tokens[0]["id"])))).is(204);
        let answer = |line: &str| send(server.anonymous(line).json(&json!({ "value": "ship" })));
        answer(&revoked).refuses(404, "callback.not_found");
        server.reach(&run, "waiting");
        answer(&kept).is(204);
    }
}
