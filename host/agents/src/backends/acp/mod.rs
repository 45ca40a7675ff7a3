//! The `acp:` back end: any agent that speaks the Agent Client Protocol, launched anew for each attempt.
//!
//! Such an agent has tools of its own. `approval` answers its requests to use them, and since nothing makes it ask, its
//! whole process is confined too.
//!
//! The protocol cannot copy a session, as a fork of a run would need. So the journal keeps the conversation, and an agent
//! that goes on with one is given it as text.

mod approval;
mod connection;
mod prompt;
mod turn;

use agent_client_protocol_schema::ProtocolVersion;
use agent_client_protocol_schema::v1::{
    AGENT_METHOD_NAMES as METHODS, Implementation, InitializeRequest, InitializeResponse, NewSessionRequest,
    NewSessionResponse, PromptRequest, PromptResponse, SessionConfigOptionCategory, SessionConfigOptionValue,
    SetSessionConfigOptionRequest, StopReason,
};
use futures_util::future::BoxFuture;
use serde::de::IgnoredAny;
use wfx_core::{Fault, Message};

use self::connection::{Connection, Failure};
use self::turn::Turn;
use super::cli::Driver;
use super::provider_error::{ErrorKind, ProviderError};
use super::providers::Providers;
use super::{Backend, BackendKind, Registration, session};
use crate::fault::{failed, fatal, unavailable};
use crate::job::Job;
use crate::workspace::confine::AgentSandbox;
use crate::{Config, Error, prompts, secrets};

const NAME: &str = "acp";

pub const REGISTRATION: Registration = Registration {
    name: NAME,
    argument: Some("CMD"),
    create: |line| {
        secrets::add_from_command(line);
        Ok(Box::new(AcpAgent(line.to_owned())))
    },
    detect: |_| Ok("any agent that speaks the Agent Client Protocol".into()),
};

struct AcpAgent(String);

impl Backend for AcpAgent {
    fn answer<'a>(&'a self, job: &'a Job<'a>) -> BoxFuture<'a, Result<String, Fault>> {
        Box::pin(answer(job, &self.0))
    }

    fn model(&self, config: &Config, _: &Providers) -> Result<Option<String>, Error> {
        if config.is_tenant { Err(Error::AcpForTenants) } else { Ok(config.model.clone()) }
    }

    fn kind(&self) -> BackendKind {
        BackendKind::Sandboxed
    }
}

async fn answer(job: &Job<'_>, line: &str) -> Result<String, Fault> {
    if job.meter().caps().nanodollars.is_some() {
        return Err(unavailable("an ACP agent need not report its cost, so a cap on cost cannot hold"));
    }
    if !job.servers.usable(&job.spec.permissions).is_empty() {
        job.notice("an ACP agent is given none of wfx's MCP servers; only tool() can call them".into());
    }
    let mut driver = Driver::new(job, NAME)?;
    let mut history = session::messages(job, NAME)?;
    loop {
        let has_begun = history.iter().skip(job.attempt.earlier.iter().flatten().count()).any(|it| it.is_reply());
        let request = if has_begun { driver.follow_up() } else { prompts::opening(job, &prompts::schema(job)) };
        let text = prompt::whole(job, &driver.grant_advice(), &history, &request);
        history.push(Message::User { text: request.clone() }.into());

        let (mut sandbox, launch) = AgentSandbox::new(job, line).await?;
        let process = driver.start(launch, request).await?;
        let mut connection = Connection::new(process, Turn::new(job, &mut history));
        let talk = async {
            match converse(job, &mut connection, driver.model(), text).await {
                Ok(answer) => Ok(Ok(answer)),
                Err(Failure::Agent(error)) => Ok(Err(error)),
                Err(Failure::Fault(fault)) => Err(fault),
            }
        };
        let ending = sandbox.serve(talk).await;
        drop(connection);
        let refused = Vec::from_iter(sandbox.refused_hosts()).join(", ");
        sandbox.close().await?;
        if !refused.is_empty() && !matches!(ending, Ok(Ok(_))) {
            job.notice(format!(
                "the agent was kept from {refused}; if its model is there, add that to `hosts` under [acp] in the settings"
            ));
        }
        if let Some(answer) = driver.handle_ending(ending?)? {
            return Ok(answer);
        }
    }
}

/// Opens a session, and returns the agent's answer to `text`.
async fn converse(
    job: &Job<'_>,
    connection: &mut Connection<'_>,
    model: Option<&str>,
    text: String,
) -> Result<String, Failure> {
    let client = Implementation::new("wfx", env!("CARGO_PKG_VERSION"));
    let hello = InitializeRequest::new(ProtocolVersion::V1).client_info(client);
    let agent: InitializeResponse = connection.request(METHODS.initialize, hello).await?;
    if agent.protocol_version != ProtocolVersion::V1 {
        let version = agent.protocol_version;
        return Err(unavailable(format!("the agent speaks version {version} of the protocol, and wfx speaks 1")).into());
    }
    job.cost().model = Some(agent.agent_info.map_or(NAME.into(), |info| format!("{:.100}", info.name)));

    let mut opening = NewSessionRequest::new(job.dir);
    if agent.agent_capabilities.session_capabilities.additional_directories.is_some() {
        opening.additional_directories = job.project.added.clone();
    }
    let session: NewSessionResponse = connection.request(METHODS.session_new, opening).await?;
    if let Some(model) = model {
        choose_model(job, connection, &session, model).await?;
    }

    connection.turn.begin(session.session_id.clone());
    let prompt = PromptRequest::new(session.session_id, vec![text.into()]);
    let response: PromptResponse = connection.request(METHODS.session_prompt, prompt).await?;
    let answer = connection.turn.end(response.usage);
    match response.stop_reason {
        StopReason::EndTurn => Ok(answer),
        StopReason::Refusal => Err(Failure::Agent(ProviderError::new(ErrorKind::Refused, "it declined the prompt"))),
        StopReason::MaxTokens => Err(fatal("the agent's reply was cut off at its own limit of tokens").into()),
        StopReason::MaxTurnRequests => Err(fatal("the agent reached its own limit of turns").into()),
        other => Err(failed(format!("the agent ended its turn with no answer: {other:?}")).into()),
    }
}

async fn choose_model(
    job: &Job<'_>,
    connection: &mut Connection<'_>,
    session: &NewSessionResponse,
    model: &str,
) -> Result<(), Failure> {
    let mut options = session.config_options.iter().flatten();
    let Some(option) = options.find(|option| option.category == Some(SessionConfigOptionCategory::Model)) else {
        job.notice(format!("the agent offers no choice of model, so `{model}` is not used; name it in the command"));
        return Ok(());
    };
    let value = SessionConfigOptionValue::ValueId { value: model.to_owned().into() };
    let choice = SetSessionConfigOptionRequest::new(session.session_id.clone(), option.id.clone(), value);
    match connection.request::<IgnoredAny>(METHODS.session_set_config_option, choice).await {
        Ok(_) => {
            job.cost().model = Some(model.to_owned());
            Ok(())
        }
        Err(Failure::Agent(error)) => {
            Err(unavailable(format!("the agent does not take the model `{model}`: {error}")).into())
        }
        Err(fault) => Err(fault),
    }
}
