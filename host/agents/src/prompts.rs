//! The words that wfx itself says to agents.

use wfx_core::{Grant, Mode};

use crate::job::Job;
use crate::permissions::Tool;

pub const CONTINUE: &str = "Your work on this task was interrupted, and its last step may or may not have taken effect. \
                        Check the current state first, repeat nothing that is already done, then finish the task.";

pub const ANSWER: &str = "Your last message was empty. Finish the task, and give your answer now.";

/// The longest description of a skill that is listed whole.
const MAX_DESCRIPTION: usize = 1500;

/// Joins the parts of a prompt that are not empty.
pub fn paragraphs(parts: impl IntoIterator<Item = String>) -> String {
    parts.into_iter().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
}

/// What an agent is told of its project: the instructions, the skills that it can load, and where it is.
pub fn project_context(job: &Job) -> String {
    paragraphs([job.project.instructions().text.clone(), skill_list(job), folders(job)])
}

/// The agent's role: the skills that its definition names, the definition's prompt, and then the call's `role`.
pub fn role(job: &Job) -> String {
    let names = job.spec.definition().into_iter().flat_map(|definition| &definition.skills);
    let skills = names.flat_map(|name| job.project.skills().find(name));
    let loaded = skills.map(|(name, skill)| format!("The skill {name} is loaded. {}", skill.text("")));
    let prompt = job.spec.definition().map(|definition| definition.prompt.clone());
    paragraphs(loaded.chain(prompt).chain(job.attempt.options.role.clone()))
}

fn skill_list(job: &Job) -> String {
    let permissions = &job.spec.permissions;
    if !permissions.usable.contains(&Tool::Skill) {
        return String::new();
    }
    let skills = job.project.skills().by_name.iter();
    let listed = skills.filter(|(name, skill)| skill.is_listed && permissions.check_name(Tool::Skill, name).is_ok());
    let lines: String =
        listed.map(|(name, skill)| format!("\n- {name}: {:.MAX_DESCRIPTION$}", skill.description)).collect();
    if lines.is_empty() { lines } else { format!("You can load these skills with the Skill tool:{lines}") }
}

fn folders(job: &Job) -> String {
    let project = job.project;
    if job.spec.permissions.usable.is_empty() {
        return String::new();
    }
    let mut sentences = Vec::new();
    if let [top, .., workspace] = &project.levels[..] {
        let inner = workspace.strip_prefix(top).unwrap_or(workspace).display();
        sentences
            .push(format!("The workspace is the folder {inner} of its repository, and git names paths from the root."));
    }
    sentences.extend(project.added.iter().map(|folder| format!("Your tools also reach {}.", folder.display())));
    sentences.join(" ")
}

/// A sentence on the grants that an agent can ask for.
pub fn grants(grants: &[Grant]) -> String {
    let explained = |grant: &Grant| {
        let gives = match grant {
            Grant::Write => "change files",
            Grant::Shell => "run any command",
            Grant::Net => "reach the network",
            Grant::Git => "commit, branch and stash",
            Grant::Github => "use gh, fetch and push",
            Grant::Mcp(_) => "use that server's tools",
            Grant::Secrets => "read files such as .env",
            Grant::All => "do anything",
        };
        format!("{grant} ({gives})")
    };
    if grants.is_empty() {
        return "There is no grant left to ask for.".into();
    }
    format!(
        "The operator can be asked for these grants: {}.",
        grants.iter().map(explained).collect::<Vec<_>>().join(", ")
    )
}

/// Asks for the schema's JSON as the text of the answer. Empty if there is no schema.
pub fn schema(job: &Job) -> String {
    let ask =
        |schema| format!("\n\nAnswer with one JSON value that fits this JSON Schema, and nothing else:\n{schema}");
    job.attempt.options.schema.as_ref().map(ask).unwrap_or_default()
}

/// The whole request, for an agent that remembers no earlier attempt. `format` comes right after the prompt.
pub fn opening(job: &Job, format: &str) -> String {
    let mut text = format!("{}{format}", job.attempt.call.prompt);
    if let Mode::Repair { answer, .. } = &job.attempt.mode {
        text += &format!("\n\nYou answered:\n{answer}");
    }
    if let Some(more) = follow_up(job) {
        text += &format!("\n\n{more}");
    }
    text
}

/// What an agent that remembers the last attempt is told next.
pub fn follow_up(job: &Job) -> Option<String> {
    match &job.attempt.mode {
        Mode::Start => None,
        Mode::Repair { errors, .. } => {
            Some(format!("That answer does not fit the schema:\n{errors}\n\nGive the whole answer again, corrected."))
        }
        Mode::Continue => Some(CONTINUE.to_owned()),
    }
}
