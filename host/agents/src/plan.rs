//! What a call comes to once its options, its definition and the grants are put together.

use std::sync::Arc;

use wfx_core::{Fault, Hash, Json, Options};

use crate::definitions::Definition;
use crate::job::fatal;
use crate::schema::Schema;
use crate::toolset::Toolset;

/// What an `agentType` stands for.
pub enum Kind {
    Agent(Arc<Definition>),
    /// The operator's fixed command.
    Route(String),
    Human,
}

pub struct Plan {
    pub kind: Kind,
    pub tools: Toolset,
    pub schema: Option<Arc<Schema>>,
    /// Whether it gets a worktree.
    pub isolated: bool,
}

impl Plan {
    pub fn definition(&self) -> Option<&Definition> {
        match &self.kind {
            Kind::Agent(definition) => Some(definition),
            Kind::Route(_) | Kind::Human => None,
        }
    }

    /// The definition's prompt, then the call's role.
    pub fn system(&self, options: &Options) -> String {
        let parts = [self.definition().map(|definition| definition.prompt.as_str()), options.role.as_deref()];
        parts.into_iter().flatten().filter(|part| !part.is_empty()).collect::<Vec<_>>().join("\n\n")
    }

    /// The tier or model that the call or its definition names.
    pub fn model<'a>(&'a self, options: &'a Options) -> Option<&'a str> {
        let named = [options.model.as_deref(), self.definition().and_then(|definition| definition.model.as_deref())];
        let is_none = |model: &str| ["", "inherit", "default"].iter().any(|word| word.eq_ignore_ascii_case(model));
        named.into_iter().flatten().find(|model| !is_none(model))
    }

    pub fn max_turns(&self) -> u32 {
        self.definition().and_then(|definition| definition.max_turns).unwrap_or(200)
    }

    pub fn out_of_turns(&self) -> Fault {
        fatal(format!("the agent gave no answer within {} turns (`maxTurns`)", self.max_turns()))
    }

    /// Recorded in journals: a change in how this is computed makes every old call unfit for reuse.
    pub fn context(&self, simulated: bool) -> Hash {
        let shape = match &self.kind {
            Kind::Agent(definition) if **definition != Definition::default() => Some(Json::of(definition)),
            Kind::Route(command) => Some(Json::of(command)),
            Kind::Agent(_) | Kind::Human => None,
        };
        match (shape, simulated) {
            (None, false) => Hash::default(),
            both => Hash::of(Json::of(&both).as_str()),
        }
    }
}
