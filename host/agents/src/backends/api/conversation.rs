//! Gets each message of an attempt: chooses the model, waits for the cache and the provider, and retries.

use wfx_core::{Fault, Message};

use super::call_prompt::CallPrompt;
use super::client::Client;
use super::formats;
use super::history::History;
use crate::backends::fallback::Fallback;
use crate::backends::models;
use crate::backends::provider::Format;
use crate::backends::retry::Retry;
use crate::backends::shared_head::{Head, SharedHeads};
use crate::fault::{fatal, unavailable};
use crate::job::{COPIES_OF_TEXT, Job};

/// One attempt's conversation with a model.
pub struct Conversation<'a> {
    job: &'a Job<'a>,
    prompt: &'a CallPrompt<'a>,
    heads: &'a SharedHeads,
    /// The model that was last asked, and what this call shares with others that ask it.
    head: Option<(String, Head)>,
    pub history: History,
}

impl<'a> Conversation<'a> {
    pub fn new(job: &'a Job, prompt: &'a CallPrompt, heads: &'a SharedHeads, history: History) -> Self {
        Self { job, prompt, heads, history, head: None }
    }

    /// Gets the next complete message, from the call's model or its fallback.
    pub async fn next_message(&mut self) -> Result<Message, Fault> {
        let job = self.job;
        job.reserve(COPIES_OF_TEXT * (self.history.size() + self.prompt.system.len()) as u64).await?;
        let mut fallback = Fallback::new(job, models::api_fallback(job));
        loop {
            let name = fallback.active().map_or_else(|| models::of_api_call(job), String::from);
            let reply = self.ask(name, &mut fallback).await.map_err(|fault| fallback.with_earliest_time(fault))?;
            if let Some(message) = reply {
                return Ok(message);
            }
        }
    }

    /// Asks one model, retrying as needed. `None` means that the fallback takes over.
    async fn ask(&mut self, name: String, fallback: &mut Fallback) -> Result<Option<Message>, Fault> {
        let job = self.job;
        let providers = &job.services.providers;
        let (provider, _) = providers.split(&name).ok_or_else(|| fatal("unknown provider"))?;
        let provider = &providers.0[provider];
        providers.check_key(&name).map_err(unavailable)?;
        job.check_price(&name)?;
        let head = match &self.head {
            Some((model, head)) if *model == name => head.clone(),
            // Ollama charges nothing for a prompt, so no call waits for another.
            _ if provider.format == Format::Ollama => Head::default(),
            _ => self.heads.find(job, &name, &self.prompt.system, &self.prompt.tools).await,
        };
        self.head = Some((name.clone(), head.clone()));
        let mut client = Client {
            job,
            name: &name,
            provider,
            format: formats::of(provider.format),
            prompt: self.prompt,
            head: head.length,
            workarounds: job.run.known_workarounds.of(&name),
            history: &mut self.history,
        };
        let mut retry = Retry::new(&name);
        loop {
            let writing = head.wait(job).await;
            retry.wait(job).await?;
            job.cost().model = Some(name.clone());
            match client.exchange(writing).await {
                Ok(message) => {
                    retry.succeeded();
                    job.run.known_workarounds.add(&name, &client.workarounds);
                    return Ok(Some(message));
                }
                Err(error) if fallback.takes_over(job, &error) => return Ok(None),
                Err(error) => retry.failed(job, &error, &mut client)?,
            }
        }
    }
}
