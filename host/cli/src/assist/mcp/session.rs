//! What the server says of itself, and the notice that it sends when one of the client's runs ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::model::{
    Implementation, LoggingLevel, LoggingMessageNotificationParam, ServerCapabilities, ServerConfig,
    SetLevelRequestParams,
};
use rmcp::{ErrorData, ServerHandler, tool_handler};
use tokio_util::sync::CancellationToken;
use wfx_core::RunId;
use wfx_engine::Engine;

use super::{Request, Server, replies};

const INSTRUCTIONS: &str = "wfx runs workflows: scripts that direct many agents, with every answer kept. Read `guide`, \
                            write a script, `check` it, `run` it and `wait` for the result. Runs outlive this \
                            connection; `list` with all: true finds them again.";

#[derive(Default)]
pub struct Herald {
    /// Whether the client has asked for graver messages only.
    muted: Arc<AtomicBool>,
}

impl Herald {
    pub fn announce(&self, engine: &Engine, id: RunId, ended: CancellationToken, request: &Request) {
        // Later versions of the protocol allow no message outside a request.
        if request.protocol_version().is_some_and(|version| !version.has_initialize()) {
            return;
        }
        let (engine, peer, muted) = (engine.clone(), request.peer.clone(), self.muted.clone());
        tokio::spawn(async move {
            ended.cancelled().await;
            let run = replies::row(&id, engine.summary(&id).await);
            if !muted.load(Ordering::Relaxed) {
                let notice = LoggingMessageNotificationParam::new(LoggingLevel::Notice, run).with_logger("wfx");
                _ = peer.notify_logging_message(notice).await;
            }
        });
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_logging().enable_tools().build())
            .with_server_info(Implementation::new("wfx", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Request) -> Result<(), ErrorData> {
        let heard = matches!(request.level, LoggingLevel::Debug | LoggingLevel::Info | LoggingLevel::Notice);
        self.herald.muted.store(!heard, Ordering::Relaxed);
        Ok(())
    }
}
