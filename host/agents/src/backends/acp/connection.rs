//! JSON-RPC over an agent's standard streams, with one request of wfx's open at a time.

use std::collections::VecDeque;

use agent_client_protocol_schema::v1::{CLIENT_METHOD_NAMES as METHODS, Error, ErrorCode};
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use wfx_core::Fault;

use super::turn::Turn;
use crate::backends::cli::events_in;
use crate::backends::provider_error::ProviderError;
use crate::fault::{failed, unavailable};
use crate::process::{Event, Lines, Process};

pub struct Connection<'a> {
    process: Process,
    lines: Lines,
    received: VecDeque<Value>,
    /// How many of wfx's requests the agent has answered, which is also the id of the next.
    answered: u64,
    /// Takes the agent's own requests and notifications.
    pub turn: Turn<'a>,
}

pub enum Failure {
    /// The agent answered with an error, which another launch may get past.
    Agent(ProviderError),
    Fault(Fault),
}

impl From<Fault> for Failure {
    fn from(fault: Fault) -> Self {
        Self::Fault(fault)
    }
}

impl<'a> Connection<'a> {
    pub fn new(process: Process, turn: Turn<'a>) -> Self {
        Self { process, lines: Lines::default(), received: VecDeque::new(), answered: 0, turn }
    }

    /// Sends a request, and serves the agent until it answers.
    pub async fn request<R: DeserializeOwned>(&mut self, method: &str, params: impl Serialize) -> Result<R, Failure> {
        let id = self.answered;
        self.send(json!({"jsonrpc": "2.0", "id": id, "method": method, "params": params})).await?;
        loop {
            let mut message = self.receive().await?;
            if message["method"].is_string() {
                self.serve(message).await?;
            } else if message["id"] == id {
                self.answered += 1;
                if message["error"].is_object() {
                    return Err(failure(message["error"].take()));
                }
                let malformed = |error| failed(format!("the agent's answer to {method} is malformed: {error}")).into();
                return serde_json::from_value(message["result"].take()).map_err(malformed);
            }
        }
    }

    async fn serve(&mut self, mut message: Value) -> Result<(), Fault> {
        let params = message["params"].take();
        let Some(id) = message.get("id") else {
            // A later version of the protocol may have updates that this one does not know.
            return match serde_json::from_value(params) {
                Ok(notification) if message["method"] == METHODS.session_update => self.turn.update(notification),
                _ => Ok(()),
            };
        };
        let response = match serde_json::from_value(params) {
            _ if message["method"] != METHODS.session_request_permission => Err(Error::method_not_found()),
            Ok(request) => Ok(self.turn.decide(request)?),
            Err(_) => Err(Error::invalid_params()),
        };
        self.send(match response {
            Ok(result) => json!({"jsonrpc": "2.0", "id": id, "result": result}),
            Err(error) => json!({"jsonrpc": "2.0", "id": id, "error": error}),
        })
        .await
    }

    async fn send(&mut self, message: Value) -> Result<(), Fault> {
        self.process.write(format!("{message}\n")).await
    }

    async fn receive(&mut self) -> Result<Value, Fault> {
        loop {
            if let Some(message) = self.received.pop_front() {
                return Ok(message);
            }
            match self.process.next().await? {
                Event::Output(bytes) => {
                    self.received.extend(events_in(&mut self.lines, &bytes)?.into_iter().filter(Value::is_object));
                }
                Event::Exit(exit) if self.answered > 0 => return Err(failed(exit.explain("the agent"))),
                Event::Exit(exit) => {
                    return Err(unavailable(format!(
                        "{}\nIt never spoke the Agent Client Protocol. Check the command, and list any files that it needs \
                         in `read` under [acp] in the settings",
                        exit.explain("the agent")
                    )));
                }
            }
        }
    }
}

fn failure(error: Value) -> Failure {
    let Ok(Error { code, message, data, .. }) = serde_json::from_value(error) else {
        return failed("the agent answered with a malformed error").into();
    };
    let text = data.map_or(message.clone(), |data| format!("{message} {data}"));
    if code == ErrorCode::AuthRequired {
        let advice = "give it its key with `env`, or its login with `read`, under [acp] in the settings";
        return unavailable(format!("the agent is not logged in ({text:.600}); {advice}")).into();
    }
    // Some agents pass their provider's HTTP status on as the code.
    let status = u16::try_from(i32::from(code)).ok().filter(|status| (400..600).contains(status));
    Failure::Agent(ProviderError::parse(status, &text))
}
