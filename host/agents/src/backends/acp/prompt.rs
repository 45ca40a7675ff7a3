//! The one text that an agent is sent, since the protocol has no place for instructions or an earlier conversation.

use std::sync::Arc;

use wfx_core::Message;

use crate::job::Job;
use crate::prompts;

/// It comes first, also because an agent takes a prompt that starts with a slash for a command.
const OPENING: &str = "A program sent this task, and receives your last message. Give the result and nothing else. Nobody \
                       will answer a question, and a tool that you are refused will be refused again.";
/// How many characters of an earlier tool call, and of its output, are repeated.
const MAX_REPEATED: usize = 2000;

pub fn whole(job: &Job, grant_advice: &str, history: &[Arc<Message>], request: &str) -> String {
    let mut parts =
        vec![OPENING.into(), grant_advice.into(), job.project.instructions().text.clone(), prompts::role(job)];
    parts.extend(job.project.added.iter().map(|folder| format!("You may also work in {}.", folder.display())));
    if history.iter().any(|message| message.is_reply()) {
        let conversation = prompts::paragraphs(history.iter().map(|message| retold(message)));
        parts.push(format!("This is your conversation so far:\n<conversation>\n{conversation}\n</conversation>"));
    }
    parts.push(request.into());
    prompts::paragraphs(parts)
}

fn retold(message: &Message) -> String {
    match message {
        Message::User { text } => format!("[You were told]\n{text}"),
        Message::Assistant { text, tool_calls, .. } => {
            let mut parts = Vec::new();
            if !text.is_empty() {
                parts.push(format!("[You said]\n{text}"));
            }
            for call in tool_calls {
                parts.push(format!("[You used the tool {}]\n{:.MAX_REPEATED$}", call.name, call.arguments.as_str()));
            }
            prompts::paragraphs(parts)
        }
        Message::Tool { output, failed, .. } => {
            let cut = if output.chars().nth(MAX_REPEATED).is_some() { "\n[The rest is left out]" } else { "" };
            format!("[It {}]\n{output:.MAX_REPEATED$}{cut}", if *failed { "failed" } else { "gave" })
        }
        Message::External { .. } => String::new(),
    }
}
