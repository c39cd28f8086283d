//! Generates Actions workflows that carry a value through `env`, inputs, outputs, matrices and functions.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// Makes the steps at the end of a chain, from the expression that has the value there.
pub type Ending<'a> = dyn FnMut(&mut Rng, &str) -> Vec<Value> + 'a;

pub struct Chains<'a> {
    pub random: &'a mut Rng,
    /// The actions and called workflows, by path.
    pub files: Vec<(String, Value)>,
    pub names: usize,
}

fn braced(expression: &str) -> String {
    format!("${{{{ {expression} }}}}")
}

impl Chains<'_> {
    fn name(&mut self) -> String {
        self.names += 1;
        format!("n{}", self.names)
    }

    /// Another expression with the same value.
    fn through_function(&mut self, expression: &str) -> String {
        let templates = [
            "@",
            "@",
            "format('{0}', @)",
            "fromJSON(toJSON(@))",
            "(@ || 'other')",
            "(github.job != 'other' && @)",
            "case(false, 'other', @)",
            "join(fromJSON(format('[{0}]', toJSON(@))))",
            "fromJSON(format('{{\"key\": {0}}}', toJSON(@))).key",
        ];
        templates[self.random.usize(..templates.len())].replace('@', expression)
    }

    fn action(&mut self, steps: Vec<Value>, output: &str) -> String {
        let folder = self.name();
        let runs = json!({ "using": "composite", "steps": steps });
        let action = json!({ "inputs": { "v": {} }, "outputs": { "v": { "value": braced(output) } }, "runs": runs });
        self.files.push((format!("{folder}/action.yml"), action));
        format!("$/{folder}")
    }

    fn workflow(&mut self, jobs: Map<String, Value>, output: &str) -> String {
        let path = format!("{}.yml", self.name());
        let call = json!({
            "inputs": { "v": { "type": "string" } },
            "secrets": { "v": {} },
            "outputs": { "v": { "value": braced(output) } },
        });
        self.files.push((path.clone(), json!({ "on": { "workflow_call": call }, "jobs": jobs })));
        format!("./{path}")
    }

    /// Adds steps that hand the value on, and gives the expression that has it after them.
    fn hand_on(&mut self, steps: &mut Vec<Value>, expression: &str) -> String {
        let value = braced(&self.through_function(expression));
        let name = self.name();
        let (file, next) = match self.random.usize(..3) {
            0 => ("GITHUB_ENV", format!("env.{name}")),
            1 => ("GITHUB_OUTPUT", format!("steps.{name}.outputs.{name}")),
            _ => {
                let mut inner = vec![json!({ "shell": "sh", "run": "true" })];
                let output = if self.random.bool() { self.hand_on(&mut inner, "inputs.v") } else { "inputs.v".into() };
                steps.push(json!({ "id": name, "uses": self.action(inner, &output), "with": { "v": value } }));
                return format!("steps.{name}.outputs.v");
            }
        };
        let (word, env) = if self.random.bool() { (value, json!({})) } else { ("$V".into(), json!({ "V": value })) };
        let run = format!("printf '%s\\n' '{name}<<RANDOM' \"{word}\" RANDOM >> \"${file}\"");
        steps.push(json!({ "id": name, "shell": "bash", "env": env, "run": run }));
        next
    }

    fn steps(&mut self, expression: &str, hops: usize, ending: &mut Ending) -> Vec<Value> {
        let value = self.through_function(expression);
        match self.random.usize(..4) {
            _ if hops == 0 => ending(self.random, &value),
            0 => {
                let inner = self.steps("inputs.v", hops - 1, ending);
                vec![json!({ "uses": self.action(inner, "''"), "with": { "v": braced(&value) } })]
            }
            1 => {
                let mut last = ending(self.random, "env.OWN");
                last.iter_mut().for_each(|step| step["env"] = json!({ "OWN": braced(&value) }));
                last
            }
            _ => {
                let mut steps = Vec::new();
                let next = self.hand_on(&mut steps, expression);
                steps.extend(self.steps(&next, hops - 1, ending));
                steps
            }
        }
    }

    /// Adds jobs that start from an expression which a job's own keys can read. `job` has the first one's `needs`.
    pub fn jobs(
        &mut self,
        jobs: &mut Map<String, Value>,
        mut job: Value,
        source: &str,
        hops: usize,
        ending: &mut Ending,
    ) {
        let id = self.name();
        let value = braced(&self.through_function(source));
        let after = json!({ "needs": id });
        let output = format!("needs.{id}.outputs.v");
        match if hops == 0 { 7 } else { self.random.usize(..8) } {
            0 => {
                let mut inner = Map::new();
                self.jobs(&mut inner, json!({}), "inputs.v", hops - 1, ending);
                job["uses"] = self.workflow(inner, "''").into();
                job["with"] = json!({ "v": value });
            }
            1 => {
                let steps = self.steps("secrets.v", hops - 1, ending);
                let inner = Map::from_iter([("a".to_owned(), json!({ "runs-on": "linux", "steps": steps }))]);
                job["uses"] = self.workflow(inner, "''").into();
                job["secrets"] = json!({ "v": value });
            }
            2 => {
                let inner =
                    json!({ "runs-on": "linux", "outputs": { "v": braced("inputs.v") }, "steps": [{ "run": "true" }] });
                let result = if self.random.bool() { "inputs.v" } else { "jobs.a.outputs.v" };
                job["uses"] = self.workflow(Map::from_iter([("a".to_owned(), inner)]), result).into();
                job["with"] = json!({ "v": value });
                self.jobs(jobs, after, &output, hops - 1, ending);
            }
            3 => {
                let mut steps = Vec::new();
                job["outputs"] = json!({ "v": braced(&self.hand_on(&mut steps, source)) });
                job["steps"] = steps.into();
                self.jobs(jobs, after, &output, hops - 1, ending);
            }
            4 => {
                job["outputs"] =
                    json!({ "v": format!("{{\"include\": [{{\"m\": {}}}]}}", braced(&format!("toJSON({source})"))) });
                job["steps"] = json!([{ "run": "true" }]);
                let legs = json!({ "needs": id, "strategy": { "matrix": braced(&format!("fromJSON({output})")) } });
                self.jobs(jobs, legs, "matrix.m", 0, ending);
            }
            5 => {
                job["strategy"] = json!({ "matrix": { "m": [value] } });
                return self.jobs(jobs, job, "matrix.m", 0, ending);
            }
            6 => {
                job["env"] = json!({ "OF_JOB": value });
                job["steps"] = self.steps("env.OF_JOB", hops - 1, ending).into();
            }
            _ => {
                let hops = self.random.usize(..3);
                job["steps"] = self.steps(source, hops, ending).into();
            }
        }
        if job.get("steps").is_some() {
            job["runs-on"] = "linux".into();
        }
        jobs.insert(id, job);
    }
}
