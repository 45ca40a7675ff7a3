//! `mcp`: the tools with which an assistant checks, runs and steers workflows.

#![expect(deprecated, reason = "logging is how clients before 2026-07-28 hear of a run's end unasked")]

mod changes;
mod client_runs;
mod notifier;
mod params;
mod replies;
mod transport;

use anyhow::{Context as _, ensure};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::model::{Implementation, ServerCapabilities, ServerConfig, SetLevelRequestParams};
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{ErrorData, RoleServer, ServerHandler, ServiceExt, tool, tool_handler, tool_router};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, RunId, Summary};
use wfx_engine::agents::Survey;
use wfx_engine::{CallDetails, CallRow, Edit, Error, Rehearsal, Request, Requester, Runs, find_call};

use self::client_runs::ClientRuns;
use self::notifier::EndNotifier;
use self::params::{Part, RequestedOptions};
use self::replies::{MOST_ROWS, RunReply};
use crate::assist::guide;
use crate::flags::AgentFlags;
use crate::frames;
use crate::location::Location;
use crate::output::exit::Exit;

const INSTRUCTIONS: &str = "wfx runs workflows: scripts that direct many agents, with every answer kept. Read `guide`, \
                            write a script, `check` it, `run` it and `wait` for the result. Runs outlive this \
                            connection; `list` with all: true finds them again.";

/// Some assistants give up on a tool after a minute.
const DEFAULT_WAIT_SECONDS: f64 = 50.0;
const NO_WORKFLOW: &str = "give the workflow as script, scriptPath or name";

struct Server {
    runs: ClientRuns,
    notifier: EndNotifier,
}

type Context = RequestContext<RoleServer>;
/// JSON, or an error for the model to act on.
type Reply = Result<String, String>;

pub async fn serve(location: &Location, flags: AgentFlags) -> anyhow::Result<Exit> {
    let gone = CancellationToken::new();
    let server = Server {
        runs: ClientRuns::new(location, flags.policy_for(Requester::Assistant), gone.clone())?,
        notifier: EndNotifier::default(),
    };
    let (inbox, outbox, written) = frames::open(gone.clone());
    let served = match server.serve(transport::Stdio { inbox, outbox, gone }).await {
        Ok(service) => service.waiting().await.map(drop).map_err(anyhow::Error::from),
        Err(ServerInitializeError::ConnectionClosed(_)) => Ok(()),
        Err(error) => Err(error.into()),
    };
    written.await?;
    served.map(|()| Exit::Ok)
}

async fn reply<T: Serialize>(work: impl Future<Output = anyhow::Result<T>>) -> Reply {
    work.await.map(|value| Json::of(&value).to_string()).map_err(|error| format!("{error:#}"))
}

#[tool_router]
impl Server {
    /// The guide to writing workflows: primitives, patterns, traps, and when one is not worth it.
    /// Read it before your first script.
    #[tool(annotations(read_only_hint = true))]
    fn guide(&self) -> String {
        guide::text().into()
    }

    /// Finds a workflow's errors and runs it on made-up answers, at no cost.
    /// Gives its calls by phase, and any grant that it needs and this server lacks.
    #[tool(annotations(read_only_hint = true))]
    async fn check(&self, Parameters(check): Parameters<params::Check>) -> Reply {
        reply(async {
            let options = RequestedOptions { args: check.args, ..RequestedOptions::default() };
            let request = check.workflow.added_to(options.to_request())?;
            ensure!(request.names_workflow(), NO_WORKFLOW);
            let mut rehearsal = match self.runs.engine.rehearse(&request).await {
                Err(Error::Invalid(errors)) => Rehearsal {
                    errors: errors.iter().take(MOST_ROWS).map(ToString::to_string).collect(),
                    ..Rehearsal::default()
                },
                rehearsal => rehearsal?,
            };
            rehearsal.phases.truncate(MOST_ROWS);
            Ok(json!({ "ok": rehearsal.errors.is_empty(), "simulation": rehearsal }))
        })
        .await
    }

    /// Starts a workflow in the background and gives its runId at once; then call `wait`. Use it for work with many
    /// items or independent checks, not for what one agent can do.
    ///
    /// A script is JavaScript: `export const meta = { name, description, phases: [{ title }] }`, then the body of an
    /// async function that returns JSON. Its globals:
    /// - `agent(prompt, { schema, label, phase, model, allowedTools, agentType, isolation })` starts an agent that
    ///   sees only its prompt. It gives text, the validated value if there is a JSON `schema`, or null on failure.
    /// - `parallel([() => agent(…), …])` takes functions and gives their results in order.
    /// - `pipeline(items, (previous, item, index) => …, …)` takes each item through the stages; null ends an item.
    /// - `phase(title)`, `log(message)`, `workflow(name, args)`, `args`, `budget.remaining()`.
    ///
    /// It may import its own files (`./lib.js`), and has no packages, files, network, Date.now() or Math.random(). `guide` says more, and `check` tries it free.
    #[tool]
    async fn run(&self, Parameters(run): Parameters<params::Run>, context: Context) -> Reply {
        reply(async {
            let request = run.workflow.added_to(run.options.to_request())?;
            let wait = run.options.wait_seconds;
            if let Some(old) = run.resume_from_run_id.filter(|id| !id.is_empty()) {
                return self.resume_run(&old, request, wait, &context).await;
            }
            ensure!(request.names_workflow(), NO_WORKFLOW);
            self.submit(request, wait, &context).await
        })
        .await
    }

    /// Waits for a run to end or pause, and gives its result. If it is still running, call this again.
    #[tool(annotations(read_only_hint = true))]
    async fn wait(&self, Parameters(wait): Parameters<params::Wait>, context: Context) -> Reply {
        reply(async {
            let id = self.runs.resolve(&wait.run_id).await?;
            self.reply_after(&id, wait.wait_seconds.or(Some(DEFAULT_WAIT_SECONDS)), &context).await
        })
        .await
    }

    /// Shows where a run stands, with its result, error, calls, script or one call. Long texts come in pages.
    #[tool(annotations(read_only_hint = true))]
    async fn status(&self, Parameters(status): Parameters<params::Status>) -> Reply {
        reply(async {
            let (journal, summary) = self.runs.engine.read(&self.runs.resolve(&status.run_id).await?).await?;
            let (state, offset) = (&journal.state, status.offset.unwrap_or_default());
            let row = |call| {
                let CallRow { seq, state, title, .. } = CallRow::of(&journal.state, call, summary.status);
                format!("{seq} {state} {title}\n")
            };
            let text = match (status.call.map(String::from), status.show) {
                (Some(call), _) => {
                    let call = journal.load_call(find_call(state, &call)?.seq()).await?;
                    Some(Json::of(&CallDetails::of(state, &call, summary.status)).to_string())
                }
                (None, Part::Result) if offset == 0 => None,
                (None, Part::Result) => summary.result.as_ref().map(ToString::to_string),
                (None, Part::Error) => Some(summary.error.clone().unwrap_or_default()),
                (None, Part::Calls) => Some(state.calls.iter().map(row).collect()),
                (None, Part::Script) => Some(journal.source.clone()),
            };
            let mut standing = match text {
                Some(text) => RunReply::with_page(summary, &text, offset),
                None => RunReply::of(summary),
            };
            standing.phase = state.phase.as_ref().map(|phase| format!("{phase:.200}"));
            Ok(standing)
        })
        .await
    }

    /// Goes on with a stopped or suspended run, or tries the failed calls of a finished one again.
    /// Finished calls are reused. The reply's runId may be a new one.
    #[tool]
    async fn resume(&self, Parameters(resume): Parameters<params::Resume>, context: Context) -> Reply {
        let redo = resume.redo.into_iter().flatten().map(String::from).collect();
        let request =
            Request { redo, keep_failures: resume.keep_failures == Some(true), ..resume.options.to_request() };
        reply(self.resume_run(&resume.run_id, request, resume.options.wait_seconds, &context)).await
    }

    /// Changes a run's script: stops the run if it is live, and starts a new one with every answer that still holds.
    /// Says what could not be reused, and why. Files that agents changed are rolled back only with `undo`.
    #[tool]
    async fn revise(&self, Parameters(revise): Parameters<params::Revise>, context: Context) -> Reply {
        reply(async {
            let request = revise.workflow.added_to(revise.options.to_request())?;
            ensure!(request.names_workflow(), NO_WORKFLOW);
            if revise.dry_run != Some(true) {
                let wait = revise.options.wait_seconds;
                return Ok(Json::of(&self.resume_run(&revise.run_id, request, wait, &context).await?));
            }
            let resume = Some(self.runs.resolve(&revise.run_id).await?);
            let preview = self.runs.engine.preview(Request { resume, ..request }).await?;
            Ok(Json::of(&json!({ "reuse": replies::reuse(preview) })))
        })
        .await
    }

    /// Stops a run and its agents. `resume` can go on with it later.
    #[tool(annotations(idempotent_hint = true))]
    async fn stop(&self, Parameters(stop): Parameters<params::Stop>) -> Reply {
        reply(async {
            let id = self.runs.resolve(&stop.run_id).await?;
            Ok(RunReply::of(self.runs.engine.stop(&id).await?))
        })
        .await
    }

    /// Shows the files that each call of a run changed, and the patch. A long patch comes in pages.
    #[tool(annotations(read_only_hint = true))]
    async fn changes(&self, Parameters(params): Parameters<changes::Show>) -> Reply {
        reply(changes::show(&self.runs, params)).await
    }

    /// Merges the work in a run's worktrees into the workspace. If there are `conflicts`, nothing was changed.
    #[tool]
    async fn apply(&self, Parameters(params): Parameters<changes::SomeCalls>) -> Reply {
        reply(changes::edit(&self.runs, Edit::Apply, params)).await
    }

    /// Takes a run's changes back and keeps all others. If there are `conflicts`, nothing was changed.
    #[tool]
    async fn undo(&self, Parameters(params): Parameters<changes::SomeCalls>) -> Reply {
        reply(changes::edit(&self.runs, Edit::Undo, params)).await
    }

    /// Lists the runs that you started on this connection, newest first, and the saved workflows.
    #[tool(annotations(read_only_hint = true))]
    async fn list(&self, Parameters(list): Parameters<params::List>) -> Reply {
        reply(async {
            let engine = &self.runs.engine;
            let before = list.before.map(RunId::try_from).transpose().context("`before`")?;
            let mut ids = if list.all == Some(true) {
                engine.store.ids("", before.as_ref(), MOST_ROWS + 1).await?
            } else {
                let older = |id: &&RunId| before.as_ref().is_none_or(|before| *id < before);
                self.runs.own.lock().iter().rev().filter(older).take(MOST_ROWS + 1).cloned().collect()
            };
            let more = !ids.split_off(ids.len().min(MOST_ROWS)).is_empty();
            let mut runs = Vec::new();
            for id in &ids {
                match self.runs.is_here(id).await {
                    Ok(true) => runs.push(replies::row(id, engine.summary(id).await)),
                    Ok(false) => {}
                    Err(error) => runs.push(replies::row(id, Err(error))),
                }
            }
            let saved = if before.is_none() { engine.saved().await } else { Vec::new() };
            Ok(json!({ "runs": runs, "nextBefore": if more { ids.last() } else { None }, "saved": saved }))
        })
        .await
    }

    /// Shows this server's back end, grants and caps, and the models and tiers that there are.
    #[tool(annotations(read_only_hint = true))]
    async fn models(&self) -> Reply {
        reply(async {
            let engine = &self.runs.engine;
            let caps = engine.policy.caps(&engine.settings);
            let server = json!({
                "agents": engine.default_agents().map_or_else(|error| error.to_string(), |agents| agents.describe()),
                "grants": engine.policy.reach.grants.clone().unwrap_or_default(),
                "maxConcurrency": caps.concurrency,
                "maxCalls": caps.max_calls,
                "budgetTotal": caps.budget,
                "maxCost": caps.max_cost,
            });
            Ok(json!({ "server": server, "available": Survey::take(&engine.settings) }))
        })
        .await
    }
}

impl Server {
    async fn resume_run(
        &self,
        run: &str,
        request: Request,
        wait: Option<f64>,
        context: &Context,
    ) -> anyhow::Result<RunReply> {
        let engine = &self.runs.engine;
        let id = self.runs.resolve(run).await?;
        if !request.redo.is_empty() {
            let old = engine.journal(&id).await?.state;
            for name in &request.redo {
                // To redo a call in doubt would be to review it, which is a person's part.
                let call = find_call(&old, name)?;
                ensure!(call.verdict().is_some(), "{} has not ended, so it cannot be redone", call.name());
            }
        }
        ensure!(request.revises() || !engine.store.is_live(&id).await?, "run {id} is running; call `wait`");
        self.submit(Request { resume: Some(id), ..request }, wait, context).await
    }

    async fn submit(&self, request: Request, wait: Option<f64>, context: &Context) -> anyhow::Result<RunReply> {
        let submitted = match self.runs.submit(request).await {
            Ok(submitted) => submitted,
            Err(error) => match error.downcast() {
                // Without its pause the summary gets no advice for the command line, and `next` says how to go on.
                Ok(Error::WorkspaceChanged(question)) => return Ok(RunReply::of(Summary { pause: None, ..*question })),
                Ok(error) => return Err(error.into()),
                Err(error) => return Err(error),
            },
        };
        let id = submitted.summary.run_id;
        self.notifier.notify_at_end(&self.runs.engine, id.clone(), context);
        let mut reply = self.reply_after(&id, wait, context).await?;
        reply.notes.extend(submitted.notes);
        reply.reuse = submitted.reuse.map(replies::reuse);
        Ok(reply)
    }

    /// Where the run stands after waiting up to that many seconds for it.
    async fn reply_after(&self, id: &RunId, wait: Option<f64>, context: &Context) -> anyhow::Result<RunReply> {
        if let Some(seconds) = wait {
            self.runs.wait(id, seconds, context).await;
        }
        Ok(RunReply::of(self.runs.engine.summary(id).await?))
    }
}

#[tool_handler]
impl ServerHandler for Server {
    fn get_info(&self) -> ServerConfig {
        ServerConfig::new(ServerCapabilities::builder().enable_logging().enable_tools().build())
            .with_server_info(Implementation::new("wfx", env!("CARGO_PKG_VERSION")))
            .with_instructions(INSTRUCTIONS)
    }

    async fn set_level(&self, request: SetLevelRequestParams, _: Context) -> Result<(), ErrorData> {
        self.notifier.set_level(request.level);
        Ok(())
    }
}
