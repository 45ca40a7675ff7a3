//! JSON-RPC on stdio, one frame a line, for `rpc` and `mcp`.

use futures_util::StreamExt;
use serde::{Deserialize, Serialize};
use serde_json::json;
use tokio::io::{AsyncWriteExt, Stdin};
use tokio::sync::mpsc;
use tokio::task::JoinHandle;
use tokio_util::bytes::Bytes;
use tokio_util::codec::{AnyDelimiterCodec, AnyDelimiterCodecError, FramedRead};
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, present};

pub const PARSE_ERROR: i32 = -32700;
pub const INVALID_REQUEST: i32 = -32600;
pub const NO_SUCH_METHOD: i32 = -32601;
pub const INVALID_PARAMS: i32 = -32602;
pub const INTERNAL_ERROR: i32 = -32603;

/// A frame past its protocol's limit is still read, for the id to refuse it by. One past this ends the connection.
const LONGEST_LINE: usize = 64 << 20;
const READ_AT_ONCE: usize = 64 << 10;

/// A request, a notice or a reply.
#[derive(Deserialize)]
pub struct Envelope {
    pub id: Option<Json>,
    pub method: Option<String>,
    pub params: Option<Json>,
    #[serde(default, deserialize_with = "present")]
    pub result: Option<Json>,
    pub error: Option<Json>,
}

pub struct Inbox {
    lines: FramedRead<Stdin, AnyDelimiterCodec>,
    outbox: Outbox,
}

/// Frames that are sent in a burst are written at once, and a peer that is slow to read holds nothing up.
#[derive(Clone)]
pub struct Outbox(mpsc::UnboundedSender<String>);

/// `gone` is cancelled if the peer stops listening. The task ends when both boxes are dropped and all is written.
pub fn open(gone: CancellationToken) -> (Inbox, Outbox, JoinHandle<()>) {
    let (outbox, mut queued) = mpsc::unbounded_channel::<String>();
    let written = tokio::spawn(async move {
        let mut stdout = tokio::io::stdout();
        let mut frames = Vec::new();
        while queued.recv_many(&mut frames, usize::MAX).await > 0 {
            let lines = std::mem::take(&mut frames).join("\n") + "\n";
            if stdout.write_all(lines.as_bytes()).await.and(stdout.flush().await).is_err() {
                return gone.cancel();
            }
        }
    });
    let codec = AnyDelimiterCodec::new_with_max_length(b"\n".into(), Vec::new(), LONGEST_LINE);
    let lines = FramedRead::with_capacity(tokio::io::stdin(), codec, READ_AT_ONCE);
    (Inbox { lines, outbox: Outbox(outbox.clone()) }, Outbox(outbox), written)
}

impl Inbox {
    /// The next frame and its bytes, or `None` once the peer has gone. Refuses lines that are not JSON objects.
    pub async fn next(&mut self) -> Option<(Envelope, Bytes)> {
        loop {
            let line = match self.lines.next().await? {
                Ok(line) => line,
                Err(AnyDelimiterCodecError::Io(_)) => return None,
                Err(AnyDelimiterCodecError::MaxChunkLengthExceeded) => {
                    let message = format!("a line passed the limit of {LONGEST_LINE} bytes, which ends the connection");
                    self.outbox.refuse(None, PARSE_ERROR, &message);
                    return None;
                }
            };
            let frame = line.strip_prefix("\u{feff}".as_bytes()).unwrap_or(&line).trim_ascii();
            let problem = match serde_json::from_slice(frame) {
                _ if frame.is_empty() => continue,
                Ok(envelope) if frame.starts_with(b"{") => return Some((envelope, line.slice_ref(frame))),
                Ok(_) => "this is an array".into(),
                Err(error) => error.to_string(),
            };
            self.outbox.refuse(None, PARSE_ERROR, &format!("a frame is one JSON-RPC object on one line: {problem}"));
        }
    }
}

impl Outbox {
    pub fn send(&self, frame: String) {
        _ = self.0.send(frame);
    }

    pub fn reply(&self, id: &Json, result: &impl Serialize) {
        self.send(format!(r#"{{"jsonrpc":"2.0","id":{id},"result":{}}}"#, Json::of(result)));
    }

    pub fn refuse(&self, id: Option<&Json>, code: i32, message: &str) {
        let error = json!({ "code": code, "message": message });
        self.send(format!(r#"{{"jsonrpc":"2.0","id":{},"error":{error}}}"#, Json::of(&id)));
    }
}

pub fn too_large(what: &str, bytes: usize, limit: usize) -> String {
    format!("{what} needs a frame of {bytes} bytes, and the limit is {limit}")
}
