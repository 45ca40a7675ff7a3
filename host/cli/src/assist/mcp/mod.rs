//! `mcp`: the tools with which an assistant checks, runs and steers workflows.

mod params;
mod replies;
mod runs;
#[expect(deprecated, reason = "logging is how clients before 2026-07-28 hear of a run's end unasked")]
mod session;
mod transport;

use anyhow::{Context, ensure};
use rmcp::handler::server::wrapper::Parameters;
use rmcp::service::{RequestContext, ServerInitializeError};
use rmcp::{RoleServer, ServiceExt, tool, tool_router};
use serde::Serialize;
use serde_json::json;
use tokio_util::sync::CancellationToken;
use wfx_core::{Json, RunId};
use wfx_engine::{CallDetails, CallRow, Error, Rehearsal, Resume, find_call};

use self::params::{Part, Wishes};
use self::replies::{MOST_ROWS, Standing};
use self::runs::Runs;
use self::session::Herald;
use super::worker::Work;
use super::{frames, guide};
use crate::args::AgentFlags;
use crate::exit::Exit;
use crate::place::Place;

/// Some assistants give up on a tool after a minute.
const DEFAULT_WAIT_SECONDS: f64 = 50.0;
const NO_WORKFLOW: &str = "give the workflow as script, scriptPath or name";

struct Server {
    runs: Runs,
    herald: Herald,
}

type Request = RequestContext<RoleServer>;
/// JSON, or an error for the model to act on.
type Reply = Result<String, String>;

pub async fn serve(place: &Place, flags: AgentFlags) -> anyhow::Result<Exit> {
    let gone = CancellationToken::new();
    let server = Server { runs: Runs::new(place, flags.choices(), gone.clone())?, herald: Herald::default() };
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
            let source = self.runs.source(check.workflow).await?.context(NO_WORKFLOW)?;
            let (choices, _) = self.runs.choices_for(&source, Wishes { args: check.args, ..Wishes::default() })?;
            let mut rehearsal = match self.runs.engine.rehearse(source, &choices).await {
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
    /// It has no imports, files, network, Date.now() or Math.random(). `guide` says more, and `check` tries it free.
    #[tool]
    async fn run(&self, Parameters(run): Parameters<params::Run>, request: Request) -> Reply {
        reply(async {
            let source = self.runs.source(run.workflow).await?;
            match run.resume_from_run_id.filter(|id| !id.is_empty()) {
                Some(old) => self.go_on(&old, Resume { source, ..Resume::default() }, run.wishes, &request).await,
                None => {
                    let (source, wait) = (source.context(NO_WORKFLOW)?, run.wishes.wait_seconds);
                    let (choices, notes) = self.runs.choices_for(&source, run.wishes)?;
                    let id = self.launch(Work::Start(source), choices, &request).await?;
                    self.standing(&id, wait, notes, &request).await
                }
            }
        })
        .await
    }

    /// Waits for a run to end or pause, and gives its result. If it is still running, call this again.
    #[tool(annotations(read_only_hint = true))]
    async fn wait(&self, Parameters(wait): Parameters<params::Wait>, request: Request) -> Reply {
        reply(async {
            let id = self.runs.resolve(&wait.run_id).await?;
            self.standing(&id, wait.wait_seconds.or(Some(DEFAULT_WAIT_SECONDS)), Vec::new(), &request).await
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
                let CallRow { seq, state, title, .. } = CallRow::of(call, summary.status);
                format!("{seq} {state} {title}\n")
            };
            let text = match (status.call.map(String::from), status.show) {
                (Some(call), _) => {
                    Some(Json::of(&CallDetails::of(state, find_call(state, &call)?, summary.status)).to_string())
                }
                (None, Part::Result) => summary.result.as_ref().filter(|_| offset > 0).map(ToString::to_string),
                (None, Part::Error) => Some(summary.error.clone().unwrap_or_default()),
                (None, Part::Calls) => Some(state.calls.iter().map(row).collect()),
                (None, Part::Script) => Some(journal.source.clone()),
            };
            let mut standing = match text {
                Some(text) => Standing::with_page(summary, &text, offset),
                None => Standing::of(summary),
            };
            standing.phase = state.phase.as_ref().map(|phase| format!("{phase:.200}"));
            Ok(standing)
        })
        .await
    }

    /// Goes on with a stopped or suspended run, or tries the failed calls of a finished one again.
    /// Finished calls are reused. The reply's runId may be a new one.
    #[tool]
    async fn resume(&self, Parameters(resume): Parameters<params::Resume>, request: Request) -> Reply {
        let redo = resume.redo.into_iter().flatten().map(String::from).collect();
        let how = Resume { redo, keep_failures: resume.keep_failures == Some(true), ..Resume::default() };
        reply(self.go_on(&resume.run_id, how, resume.wishes, &request)).await
    }

    /// Changes a run's script: stops the run if it is live, and starts a new one with every answer that still holds.
    /// Says what could not be reused, and why. Files that agents changed are not rolled back.
    #[tool]
    async fn revise(&self, Parameters(revise): Parameters<params::Revise>, request: Request) -> Reply {
        reply(async {
            let source = self.runs.source(revise.workflow).await?.context(NO_WORKFLOW)?;
            let how = Resume { source: Some(source), ..Resume::default() };
            if revise.dry_run != Some(true) {
                return Ok(Json::of(&self.go_on(&revise.run_id, how, revise.wishes, &request).await?));
            }
            let engine = &self.runs.engine;
            let old = engine.journal(&self.runs.resolve(&revise.run_id).await?).await?.state;
            let (choices, _) = self.runs.choices(revise.wishes, Some(&old))?;
            Ok(Json::of(&json!({ "reuse": replies::reuse(engine.preview(old.id(), how, choices).await?) })))
        })
        .await
    }

    /// Stops a run and its agents. `resume` can go on with it later.
    #[tool(annotations(idempotent_hint = true))]
    async fn stop(&self, Parameters(stop): Parameters<params::Stop>) -> Reply {
        reply(async {
            let engine = &self.runs.engine;
            let id = self.runs.resolve(&stop.run_id).await?;
            engine.stop(&id).await?;
            Ok(Standing::of(engine.summary(&id).await?))
        })
        .await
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
                self.runs.own.lock().keys().rev().filter(older).take(MOST_ROWS + 1).cloned().collect()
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
            Ok(json!({ "runs": runs, "nextBefore": ids.last().filter(|_| more), "saved": saved }))
        })
        .await
    }

    /// Shows this server's back end, grants and caps, and the models and tiers that there are.
    #[tool(annotations(read_only_hint = true))]
    async fn models(&self) -> Reply {
        reply(async {
            let (choices, _) = self.runs.choices(Wishes::default(), None)?;
            let agents = self.runs.engine.agents(&choices);
            let server = json!({
                "agents": agents.map_or_else(|error| error.to_string(), |agents| agents.describe()),
                "grants": choices.grants,
                "maxConcurrency": self.runs.most_at_once(),
                "maxCalls": choices.max_calls,
                "budgetTotal": choices.budget,
            });
            Ok(json!({ "server": server, "available": crate::models::report()? }))
        })
        .await
    }
}

impl Server {
    async fn go_on(&self, run: &str, how: Resume, wishes: Wishes, request: &Request) -> anyhow::Result<Standing> {
        let (engine, wait) = (&self.runs.engine, wishes.wait_seconds);
        let old = engine.journal(&self.runs.resolve(run).await?).await?.state;
        for name in &how.redo {
            // To redo a call in doubt would be to review it, which is a person's part.
            let call = find_call(&old, name)?;
            ensure!(call.verdict().is_some(), "{} has not ended, so it cannot be redone", call.name());
        }
        // The engine takes a model as a revision, and the server's own must not make one of every resume.
        let revises = how.source.is_some() || wishes.args.is_some() || wishes.model.is_some();
        ensure!(revises || !engine.store.is_live(old.id()).await?, "run {} is running; call `wait`", old.id());

        let (choices, notes) = self.runs.choices(wishes, Some(&old))?;
        let id = self.launch(Work::Resume(old.id().to_string(), how.clone()), choices.clone(), request).await?;
        // Asked only now that the old run stands still, so that it is what the fork found.
        let reuse = if id == *old.id() { None } else { engine.hindsight(old.id(), &id, how, choices).await.ok() };
        let mut standing = self.standing(&id, wait, notes, request).await?;
        standing.reuse = reuse.map(replies::reuse);
        Ok(standing)
    }

    async fn launch(&self, work: Work, choices: wfx_engine::Choices, request: &Request) -> anyhow::Result<RunId> {
        let (id, ended) = self.runs.launch(work, choices).await?;
        self.herald.announce(&self.runs.engine, id.clone(), ended, request);
        Ok(id)
    }

    async fn standing(
        &self,
        id: &RunId,
        wait: Option<f64>,
        notes: Vec<String>,
        request: &Request,
    ) -> anyhow::Result<Standing> {
        if let Some(seconds) = wait {
            self.runs.wait(id, seconds, request).await;
        }
        let mut standing = Standing::of(self.runs.engine.summary(id).await?);
        standing.notes.extend(notes);
        Ok(standing)
    }
}
