//! `ui` and `report`: the panel on loopback, and as one file.

use std::io::Write;
use std::net::Ipv4Addr;
use std::path::{Path, PathBuf};

use anyhow::Context;
use clap::Subcommand;
use serde_json::json;
use tokio::net::TcpListener;
use wfx_engine::Requester;
use wfx_server::panel::Rendered;

use crate::flags::AgentFlags;
use crate::location::{Location, NamedRun};
use crate::output::exit::Exit;
use crate::output::file::OutputFile;
use crate::output::terminal::{self, count, safe};
use crate::signals::stop_on_signal;

#[derive(Subcommand)]
pub enum Command {
    /// See and steer this folder's runs in a browser
    Ui {
        /// The port on 127.0.0.1 [default: any free one]
        #[arg(long, value_name = "N")]
        port: Option<u16>,
        /// Print one JSON object
        #[arg(long)]
        json: bool,
        #[command(flatten)]
        agents: AgentFlags,
    },
    /// Write a run and its audit as one HTML file that works offline
    Report {
        run: String,
        /// The file to write
        #[arg(short, long, value_name = "FILE")]
        output: PathBuf,
    },
}

pub async fn run(location: &Location, command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Ui { port, json, agents } => ui(location, port.unwrap_or(0), json, &agents).await,
        Command::Report { run, output } => report(location, &run, &output).await,
    }
}

async fn ui(location: &Location, port: u16, json: bool, agents: &AgentFlags) -> anyhow::Result<Exit> {
    anyhow::ensure!(location.server.is_none(), "a server has its own panel: open its address in a browser");
    let engine = location.local()?.with_policy(agents.policy_for(Requester::Panel));
    let closing = stop_on_signal()?;
    let listener = TcpListener::bind((Ipv4Addr::LOCALHOST, port)).await;
    let listener =
        listener.with_context(|| format!("cannot listen on port {port}; leave out --port for a free one"))?;
    let (token, _) = wfx_server::new_token()?;
    // A browser sends a fragment to nobody.
    let url = format!("http://{}/#token={token}", listener.local_addr()?);
    if json { terminal::out_json(&json!({ "url": url })) } else { terminal::out(&format!("{url}\n")) }?;
    terminal::say("Open that address in a browser. Ctrl-C ends the panel, and stops the runs that it started.\n");
    wfx_server::serve_local(listener, engine, &token, closing).await;
    Ok(Exit::Ok)
}

async fn report(location: &Location, run: &str, output: &Path) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(run).await?;
    let Rendered { html, audit, omitted } =
        wfx_server::panel::report(&engine, location.client()?.as_ref(), &id).await?;
    let mut file = OutputFile::create(output)?;
    file.write_all(html.as_bytes()).with_context(|| format!("cannot write {}", output.display()))?;
    file.finish()?;
    terminal::say(&format!("wrote run {id} to {}\n", output.display()));
    if omitted > 0 {
        let calls = count(omitted as u64, "call");
        terminal::say(&format!("a report holds 16 MiB of transcripts, so those of {calls} are left out\n"));
    }
    match &audit.finding {
        Some(finding) => terminal::say(&format!("the audit does not hold: {}\n", safe(&finding.message))),
        None if !audit.holds => terminal::say("the run has no signed ending, so what the report shows is not proved\n"),
        None => {}
    }
    Ok(Exit::of_audit(&audit))
}
