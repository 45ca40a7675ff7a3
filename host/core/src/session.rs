//! The messages of an agent session. They are stored with the run, so a session is as durable as its run.

use serde::{Deserialize, Serialize};

use crate::{Json, is_default};

/// One message, in a form that belongs to no provider.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
pub enum Message {
    User {
        text: String,
    },
    Assistant {
        text: String,
        #[serde(default, skip_serializing_if = "is_default")]
        tool_calls: Vec<ToolCall>,
        /// The model that wrote it, as `provider/model`.
        model: String,
        /// What only that provider understands, such as signed reasoning.
        #[serde(default, skip_serializing_if = "is_default")]
        private: Option<Json>,
    },
    Tool {
        call_id: String,
        output: String,
        #[serde(default, skip_serializing_if = "is_default")]
        failed: bool,
        #[serde(default, skip_serializing_if = "is_default")]
        media: Vec<Media>,
    },
    /// A CLI keeps the session itself, under this id. The id is empty from the launch until it is known.
    External {
        backend: String,
        id: String,
        /// What the back end needs to go on from this point.
        #[serde(default, skip_serializing_if = "is_default")]
        cursor: Option<Json>,
    },
}

impl Message {
    /// Whether it shows that the agent has begun its work.
    pub fn is_reply(&self) -> bool {
        !matches!(self, Self::User { .. })
    }

    /// Roughly how many bytes it takes in a journal.
    pub(crate) fn size(&self) -> usize {
        const ENVELOPE: usize = 200;
        let json = |json: &Option<Json>| json.as_ref().map_or(0, |json| json.as_str().len());
        let content = match self {
            Self::User { text } => text.len(),
            Self::Assistant { text, tool_calls, private, .. } => {
                text.len() + json(private) + tool_calls.iter().map(|call| call.arguments.as_str().len()).sum::<usize>()
            }
            Self::Tool { output, media, .. } => output.len() + media.iter().map(|it| it.base64.len()).sum::<usize>(),
            Self::External { cursor, .. } => json(cursor),
        };
        ENVELOPE + content
    }

    pub fn tool_calls(&self) -> &[ToolCall] {
        match self {
            Self::Assistant { tool_calls, .. } => tool_calls,
            _ => &[],
        }
    }
}

/// A picture or a PDF that a tool hands to the model.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct Media {
    pub media_type: String,
    pub base64: String,
}

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub struct ToolCall {
    pub id: String,
    pub name: String,
    pub arguments: Json,
}

impl Media {
    pub fn is_picture(&self) -> bool {
        self.media_type.starts_with("image/")
    }
}
