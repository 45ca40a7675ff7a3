//! A session's messages, and the ways to make them fit a model.

use std::sync::Arc;

use wfx_core::Message;

const LEFT_OUT: &str = "\n[the rest was left out to fit the context]";

/// Shortening changes only this view. The journal keeps every message whole.
pub struct History {
    messages: Vec<Arc<Message>>,
    /// Where the present call's prompt is, or will be.
    prompt: usize,
}

impl History {
    /// The last `own` messages belong to the present call, and the others to earlier calls of its session.
    pub fn new(messages: Vec<Arc<Message>>, own: usize) -> Self {
        Self { prompt: messages.len() - own, messages }
    }

    pub fn push(&mut self, message: Arc<Message>) {
        self.messages.push(message);
    }

    pub fn messages(&self) -> &[Arc<Message>] {
        &self.messages
    }

    /// Drops the saved original replies, for a server that no longer accepts them. Returns whether there were any.
    pub fn forget_originals(&mut self) -> bool {
        let mut found = false;
        for message in &mut self.messages {
            if matches!(&**message, Message::Assistant { private: Some(_), .. })
                && let Message::Assistant { private, .. } = Arc::make_mut(message)
            {
                *private = None;
                found = true;
            }
        }
        found
    }

    pub fn has_prompt(&self) -> bool {
        self.messages.len() > self.prompt
    }

    pub fn has_replies(&self) -> bool {
        self.messages[self.prompt..].iter().any(|message| matches!(**message, Message::Assistant { .. }))
    }

    pub fn size(&self) -> usize {
        self.messages.iter().map(|message| size(message)).sum()
    }

    /// Takes the pictures and PDFs out, for a model that cannot take them. Returns whether there were any.
    pub fn leave_out_media(&mut self) -> bool {
        let mut found = false;
        for message in &mut self.messages {
            if matches!(&**message, Message::Tool { media, .. } if !media.is_empty())
                && let Message::Tool { output, media, .. } = Arc::make_mut(message)
            {
                media.clear();
                output.push_str(" It could not be shown to you.");
                found = true;
            }
        }
        found
    }

    /// Frees about half of the room: old tool output first, then old exchanges, then the latest output. The call's
    /// prompt always stays. Returns whether anything was freed.
    pub fn shorten(&mut self) -> bool {
        if self.leave_out_media() {
            return true;
        }
        let before = self.size();
        let mut excess = before / 2;
        let latest = self.messages.iter().rposition(|message| !matches!(**message, Message::Tool { .. })).unwrap_or(0);
        let mut recent = self.messages.split_off(latest);
        for message in &mut self.messages {
            cut_output(message, &mut excess);
        }
        let recent_output: usize = recent.iter().skip(1).map(|message| size(message)).sum();
        if recent_output < excess {
            self.drop_oldest(&mut excess);
        }
        for message in &mut recent {
            cut_output(message, &mut excess);
        }
        self.messages.append(&mut recent);
        self.size() < before
    }

    fn drop_oldest(&mut self, excess: &mut usize) {
        let mut drop = |messages: &mut Vec<Arc<Message>>, from: usize, to: usize, opens: fn(&Message) -> bool| {
            let mut end = from;
            while end < to && (*excess > 0 || (end > from && !opens(&messages[end]))) {
                *excess = excess.saturating_sub(size(&messages[end]));
                end += 1;
            }
            messages.drain(from..end).len()
        };
        // What is left must open with a user's message, and keep each tool call with its result.
        self.prompt -= drop(&mut self.messages, 0, self.prompt, |next| matches!(next, Message::User { .. }));
        let end = self.messages.len();
        drop(&mut self.messages, (self.prompt + 1).min(end), end, |next| !matches!(next, Message::Tool { .. }));
    }
}

fn size(message: &Message) -> usize {
    match message {
        Message::User { text } | Message::Tool { output: text, .. } => text.len(),
        Message::Assistant { text, tool_calls, .. } => {
            text.len() + tool_calls.iter().map(|call| call.arguments.as_str().len()).sum::<usize>()
        }
        Message::External { .. } => 0,
    }
}

fn cut_output(message: &mut Arc<Message>, excess: &mut usize) {
    if *excess > 0
        && size(message) > 400
        && let Message::Tool { output, .. } = Arc::make_mut(message)
    {
        let before = output.len();
        output.truncate(output.floor_char_boundary(before.saturating_sub(*excess + LEFT_OUT.len()).max(200)));
        output.push_str(LEFT_OUT);
        *excess = excess.saturating_sub(before - output.len());
    }
}

#[cfg(test)]
mod tests {
    use wfx_core::{Json, ToolCall};

    use super::*;

    #[test]
    fn shortening_ends_and_keeps_the_prompt_and_every_call_with_its_result() {
        for seed in 0..200 {
            let mut rng = fastrand::Rng::with_seed(seed);
            let mut messages = Vec::new();
            let mut prompt = 0;
            for stage in 0..rng.usize(1..4) {
                prompt = messages.len();
                messages.push(Message::User { text: format!("prompt {stage}") });
                for _ in 0..rng.usize(0..5) {
                    let call = ToolCall { id: "a".into(), name: "Read".into(), arguments: Json::null() };
                    let text = "t".repeat(rng.usize(..900));
                    messages.push(Message::Assistant {
                        text,
                        tool_calls: vec![call],
                        model: "m".into(),
                        private: None,
                    });
                    let output = "é".repeat(rng.usize(..3000));
                    messages.push(Message::Tool { call_id: "a".into(), output, failed: false, media: Vec::new() });
                }
            }
            let expected = messages[prompt].clone();
            let own = messages.len() - prompt;
            let mut history = History::new(messages.into_iter().map(Arc::new).collect(), own);
            while history.shorten() {
                assert_eq!(*history.messages[history.prompt], expected);
                assert!(matches!(*history.messages[0], Message::User { .. }));
                for pair in history.messages.windows(2) {
                    assert_eq!(pair[0].tool_calls().len() == 1, matches!(*pair[1], Message::Tool { .. }));
                }
            }
            assert!(history.size() < 1500, "seed {seed}: {}", history.size());
        }
    }
}
