//! The Skill tool, which gives an agent the text of a skill.

use futures_util::future::BoxFuture;
use serde::Deserialize;
use serde_json::Value;
use wfx_core::Json;

use super::BuiltIn;
use super::arguments::parse;
use super::output::{Failure, Output};
use super::spec::object_schema;
use crate::job::Job;
use crate::permissions::{Refusal, Tool};

pub struct SkillTool;

impl BuiltIn for SkillTool {
    fn description(&self, _: &Job) -> String {
        "Loads a skill: instructions for a kind of task. Before you start, load any that fits your task.".into()
    }

    fn parameters(&self) -> Value {
        object_schema(1, &[("skill", "string", "Its name"), ("args", "string", "Arguments, if it takes any")])
    }

    fn is_offered(&self, job: &Job) -> bool {
        !job.project.skills().by_name.is_empty()
    }

    fn run<'a>(&self, job: &'a Job<'a>, arguments: &'a Json) -> BoxFuture<'a, Result<Output, Failure>> {
        Box::pin(async { load_skill(job, parse(arguments)?) })
    }
}

#[derive(Deserialize)]
struct SkillArguments {
    #[serde(alias = "name", alias = "command")]
    skill: String,
    #[serde(default)]
    args: String,
}

fn load_skill(job: &Job, SkillArguments { skill: name, args }: SkillArguments) -> Result<Output, Failure> {
    let (name, skill) = job.project.skills().find(&name).map_err(Failure::error)?;
    job.spec.permissions.check_name(Tool::Skill, name)?;
    if !skill.is_listed && !job.spec.is_step() {
        return Err(Refusal::Forbidden(format!("the skill {name} is not for models to choose")).into());
    }
    Ok(skill.text(&args).into())
}
