//! What all the calls of one run share.

use std::sync::Arc;
use std::sync::atomic::AtomicBool;

use crate::backends::BackendKind;
use crate::backends::api::workarounds::KnownWorkarounds;
use crate::canned::CannedAnswers;
use crate::mcp::Servers;
use crate::project::Project;
use crate::services::Services;
use crate::workspace::Scanner;
use crate::{BackendChoice, Config, Error};

pub struct RunContext {
    pub config: Arc<Config>,
    pub services: Arc<Services>,
    pub backend_kind: BackendKind,
    pub project: Arc<Project>,
    pub servers: Servers,
    pub scanner: Arc<Scanner>,
    pub known_workarounds: KnownWorkarounds,
    /// The file of the back end `answers`.
    pub canned: Option<CannedAnswers>,
    /// Whether a credential has been replaced in an answer or in the output of a tool.
    pub has_redacted: AtomicBool,
}

impl RunContext {
    pub fn new(
        config: Arc<Config>,
        project: Arc<Project>,
        services: Arc<Services>,
        backend_kind: BackendKind,
    ) -> Result<Self, Error> {
        let servers = Servers::new(config.clone(), project.clone())?;
        let canned = match &config.backend {
            BackendChoice::Named { name: "answers", argument: file } => {
                Some(CannedAnswers::read(file).map_err(|problem| Error::Answers { file: file.clone(), problem })?)
            }
            _ => None,
        };
        Ok(Self {
            canned,
            config,
            services,
            backend_kind,
            project,
            servers,
            scanner: Arc::default(),
            known_workarounds: KnownWorkarounds::default(),
            has_redacted: AtomicBool::new(false),
        })
    }
}
