//! The tools of the native agent. All reach files and processes through the scope's sandbox.
//!
//! Their parameters have Attractor's and Fabro's names, which users' hooks read.

pub mod files;
pub mod mcp;
mod search;
pub mod shell;

use std::{collections::BTreeMap, sync::Arc};

use async_trait::async_trait;
use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};
use slackwater_executors::step::{Step, StepError, script};

use crate::{
    briefing::skills::Skills,
    config::{Config, bad_config},
    conversation::Call,
    session::Session,
};

/// These two change the course of the conversation, so the agent's loop does them itself.
pub const ASK_USER: &str = "ask_user";
pub const SPAWN_AGENT: &str = "spawn_agent";

/// Something that an agent can call. After a worker's death, a call whose result was not saved is made again.
#[async_trait]
pub trait Tool: Send + Sync {
    fn spec(&self) -> ToolSpec;

    /// The model is shown the text, or a failure's message, masked and cut to a limit. The future is dropped if the
    /// agent is interrupted, and should return when `step.stop` rises.
    async fn call(&self, step: &Step, arguments: Value) -> Result<String, StepError>;
}

#[derive(Clone)]
pub struct ToolSpec {
    pub name: String,
    pub description: String,
    /// A JSON Schema of the arguments.
    pub parameters: Value,
}

/// Each parameter is its name, type and description. The name of an optional one ends in `?`.
fn spec(name: &str, description: &str, parameters: &[(&str, &str, &str)]) -> ToolSpec {
    let property = |&(name, kind, about): &(&str, &str, &str)| {
        let mut schema = json!({"type": kind, "description": about});
        if kind == "array" {
            schema["items"] = json!({"type": "string"});
        }
        (name.trim_end_matches('?').to_owned(), schema)
    };
    let properties: Map<_, _> = parameters.iter().map(property).collect();
    let required: Vec<_> = parameters.iter().map(|(name, ..)| *name).filter(|name| !name.ends_with('?')).collect();
    let parameters = json!({"type": "object", "properties": properties, "required": required});
    ToolSpec { name: name.into(), description: description.into(), parameters }
}

pub fn fault(message: impl Into<String>) -> StepError {
    StepError::failed("tool", message)
}

pub fn parse<T: DeserializeOwned>(arguments: Value) -> Result<T, StepError> {
    serde_json::from_value(arguments).map_err(|error| fault(format!("the arguments are wrong: {error}")))
}

#[derive(Default)]
pub struct Toolbox {
    pub specs: Vec<ToolSpec>,
    tools: BTreeMap<String, Arc<dyn Tool>>,
}

impl Toolbox {
    pub async fn open(session: &Session<'_>, config: &Config, skills: Arc<Skills>) -> Result<Self, StepError> {
        let shell = shell::Shell { env: script::environment(session.step, &config.env).await? };
        let mut tools: Vec<Arc<dyn Tool>> = vec![
            Arc::new(files::Read),
            Arc::new(files::Write),
            Arc::new(files::Edit::default()),
            Arc::new(shell),
            Arc::new(search::Grep),
            Arc::new(search::Glob),
        ];
        if !skills.is_empty() {
            tools.push(skills);
        }
        for (name, server) in &config.mcp {
            tools.extend(server.connect(session, name).await?);
        }
        tools.extend(session.agents.tools.iter().cloned());
        let tools: BTreeMap<_, _> = tools.into_iter().map(|tool| (tool.spec().name, tool)).collect();
        let mut specs: Vec<_> = tools.values().map(|tool| tool.spec()).chain(loop_specs()).collect();
        if let Some(only) = &config.tools {
            let names: Vec<_> = specs.iter().map(|spec| spec.name.as_str()).collect();
            if let Some(unknown) = only.iter().find(|name| !names.contains(&name.as_str())) {
                return Err(bad_config(format!("there is no tool `{unknown}`, only: {}", names.join(", "))));
            }
            specs.retain(|spec| only.contains(&spec.name));
        }
        Ok(Self { specs, tools })
    }

    pub async fn call(&self, step: &Step, call: &Call) -> Result<String, StepError> {
        let tool = self.tools.get(&call.name).ok_or_else(|| fault("that tool cannot be used here"))?;
        tool.call(step, crate::unmask::arguments(step, call.arguments.clone())?).await
    }
}

/// What is wrong with a call before any tool has looked at it.
pub fn vet(call: &Call, offered: &[ToolSpec]) -> Result<(), StepError> {
    if offered.iter().all(|spec| spec.name != call.name) {
        let names: Vec<_> = offered.iter().map(|spec| spec.name.as_str()).collect();
        return Err(fault(format!("there is no tool `{}`, only: {}", call.name, names.join(", "))));
    }
    call.arguments.as_object().map(drop).ok_or_else(|| fault("the arguments are not a whole JSON object"))
}

fn loop_specs() -> [ToolSpec; 2] {
    [
        spec(
            ASK_USER,
            "Asks a person, and waits for the answer, which may take days. Background processes do not survive it.",
            &[("question", "string", "The question"), ("choices?", "array", "Answers to offer")],
        ),
        spec(
            SPAWN_AGENT,
            "Hands a task to another agent in this workspace, and gives its report. It knows nothing of this \
             conversation. Use it for work whose details you do not need to see. Several such calls in one \
             reply work at the same time.",
            &[("task", "string", "All that it needs to know")],
        ),
    ]
}

#[async_trait]
impl Tool for Skills {
    fn spec(&self) -> ToolSpec {
        spec("use_skill", "Loads a skill's instructions.", &[("skill_name", "string", "One of the listed skills")])
    }

    async fn call(&self, _: &Step, arguments: Value) -> Result<String, StepError> {
        let name = arguments["skill_name"].as_str().unwrap_or_default();
        self.load(name, "").ok_or_else(|| fault(format!("there is no skill `{name}`")))
    }
}
