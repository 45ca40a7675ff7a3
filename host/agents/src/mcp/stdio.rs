//! Carries MCP messages to and from a server's process, and bounds what that can make wfx hold.

use std::io;
use std::sync::{Arc, OnceLock};

use rmcp::RoleClient;
use rmcp::model::{ClientJsonRpcMessage, JsonRpcMessage, ServerJsonRpcMessage};
use rmcp::transport::Transport;
use tokio::sync::mpsc;

use crate::process::{Event, Lines, Process};

/// How many lines a server may print between one request or answer and the next.
const MAX_IDLE_LINES: usize = 100_000;

pub struct Stdio {
    outgoing: Option<mpsc::UnboundedSender<String>>,
    incoming: mpsc::Receiver<ServerJsonRpcMessage>,
}

impl Stdio {
    /// The process ends when this is dropped. If it ends first, `ended` is told why.
    pub fn new(process: Process, ended: Arc<OnceLock<String>>) -> Self {
        let (outgoing, to_send) = mpsc::unbounded_channel();
        let (received, incoming) = mpsc::channel(16);
        tokio::spawn(async move {
            if let Err(why) = pump(process, to_send, &received).await {
                ended.get_or_init(|| why);
            }
        });
        Self { outgoing: Some(outgoing), incoming }
    }
}

async fn pump(
    mut process: Process,
    mut to_send: mpsc::UnboundedReceiver<String>,
    received: &mpsc::Sender<ServerJsonRpcMessage>,
) -> Result<(), String> {
    let mut lines = Lines::default();
    let mut idle_lines = 0;
    loop {
        let event = tokio::select! {
            line = to_send.recv() => {
                let Some(line) = line else { return Ok(()) };
                if line.contains(r#""method":"#) {
                    idle_lines = 0;
                }
                process.write(line).await.map_err(|fault| fault.message)?;
                continue;
            }
            event = process.next() => event.map_err(|fault| fault.message)?,
        };
        let bytes = match event {
            Event::Output(bytes) => bytes,
            Event::Exit(exit) => return Err(exit.explain("it")),
        };
        for line in lines.push(&bytes).map_err(|_| "it printed a line of more than 64 MiB")? {
            idle_lines += 1;
            if idle_lines > MAX_IDLE_LINES {
                return Err(format!("it printed more than {MAX_IDLE_LINES} lines that answer nothing"));
            }
            // Many servers log to stdout by mistake, and wfx acts on no notification.
            match serde_json::from_slice(&line) {
                Ok(JsonRpcMessage::Notification(_)) | Err(_) => {}
                Ok(message) => _ = received.send(message).await,
            }
        }
    }
}

impl Transport<RoleClient> for Stdio {
    type Error = io::Error;

    fn send(&mut self, message: ClientJsonRpcMessage) -> impl Future<Output = io::Result<()>> + Send + 'static {
        let sent = serde_json::to_string(&message).map_err(io::Error::from).and_then(|line| match &self.outgoing {
            Some(outgoing) if outgoing.send(line + "\n").is_ok() => Ok(()),
            _ => Err(io::ErrorKind::BrokenPipe.into()),
        });
        std::future::ready(sent)
    }

    async fn receive(&mut self) -> Option<ServerJsonRpcMessage> {
        self.incoming.recv().await
    }

    async fn close(&mut self) -> io::Result<()> {
        self.outgoing = None;
        Ok(())
    }
}
