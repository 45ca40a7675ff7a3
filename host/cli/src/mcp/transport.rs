//! Carries MCP messages on stdio. rmcp's own transport leaves a malformed or oversized frame without an answer.

use std::convert::Infallible;
use std::future::ready;

use rmcp::RoleServer;
use rmcp::model::{ClientJsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio_util::sync::CancellationToken;
use wfx_core::Json;

use crate::frames::{INVALID_REQUEST, Inbox, Outbox, too_large};

const MAX_FRAME: usize = 32 << 20;

pub struct Stdio {
    pub inbox: Inbox,
    pub outbox: Outbox,
    /// Cancelled when the client's input ends.
    pub gone: CancellationToken,
}

impl Transport<RoleServer> for Stdio {
    type Error = Infallible;

    fn send(&mut self, message: ServerJsonRpcMessage) -> impl Future<Output = Result<(), Infallible>> + 'static {
        self.outbox.send(Json::of(&message).to_string());
        ready(Ok(()))
    }

    async fn receive(&mut self) -> Option<ClientJsonRpcMessage> {
        while let Some(Some((envelope, frame))) = self.gone.run_until_cancelled(self.inbox.next()).await {
            let problem = match frame.len() {
                bytes if bytes > MAX_FRAME => too_large("the request", bytes, MAX_FRAME),
                _ => match serde_json::from_slice(&frame) {
                    Ok(message) => return Some(message),
                    Err(error) => format!("not an MCP message: {error}"),
                },
            };
            let is_notice = envelope.id.is_none() && envelope.method.is_some();
            if !is_notice && envelope.result.or(envelope.error).is_none() {
                self.outbox.refuse(envelope.id.as_ref(), INVALID_REQUEST, &problem);
            }
        }
        self.gone.cancel();
        None
    }

    async fn close(&mut self) -> Result<(), Infallible> {
        Ok(())
    }
}
