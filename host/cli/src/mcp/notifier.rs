//! Tells the client, unasked, when one of its runs ends.

use std::sync::Arc;
use std::sync::atomic::{AtomicBool, Ordering};

use rmcp::RoleServer;
use rmcp::model::{LoggingLevel, LoggingMessageNotificationParam};
use rmcp::service::RequestContext;
use wfx_core::RunId;
use wfx_engine::{Engine, Runs};

use super::replies;

#[derive(Default)]
pub struct EndNotifier {
    /// Whether the client has asked for graver messages only.
    is_muted: Arc<AtomicBool>,
}

impl EndNotifier {
    pub fn set_level(&self, level: LoggingLevel) {
        let is_heard = matches!(level, LoggingLevel::Debug | LoggingLevel::Info | LoggingLevel::Notice);
        self.is_muted.store(!is_heard, Ordering::Relaxed);
    }

    pub fn notify_at_end(&self, engine: &Engine, id: RunId, context: &RequestContext<RoleServer>) {
        // Later versions of the protocol allow no message outside a request.
        if context.protocol_version().is_some_and(|version| !version.has_initialize()) {
            return;
        }
        let (engine, peer, is_muted) = (engine.clone(), context.peer.clone(), self.is_muted.clone());
        tokio::spawn(async move {
            let run = replies::row(&id, engine.wait(&id).await);
            if !is_muted.load(Ordering::Relaxed) {
                let notice = LoggingMessageNotificationParam::new(LoggingLevel::Notice, run).with_logger("wfx");
                _ = peer.notify_logging_message(notice).await;
            }
        });
    }
}
