//! The names of a tenant's quotas.

use serde::{Deserialize, Serialize};
use utoipa::ToSchema;

/// What a refusal with status 429 names. Those that are terms have the term's name.
#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize, Deserialize, ToSchema)]
#[serde(rename_all = "snake_case")]
pub enum Quota {
    Runs,
    Calls,
    Tokens,
    Cost,
    Storage,
    /// The tenant's share of the server's memory.
    Memory,
    Requests,
    Downloads,
    Workflows,
}

impl Quota {
    pub(crate) fn message(self) -> &'static str {
        match self {
            Self::Tokens => "today's token quota is used up; it starts again at midnight UTC",
            Self::Cost => "today's quota of cost is used up; it starts again at midnight UTC",
            Self::Storage => "the storage quota is used up; delete old runs, or files of the workspace",
            _ => "a quota is used up",
        }
    }
}
