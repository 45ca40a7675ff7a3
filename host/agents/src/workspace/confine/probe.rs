//! Proves on the spot that a mechanism confines: a forbidden read, write and connection must each fail under it.

use std::ffi::OsString;
use std::fs;
use std::io::{self, ErrorKind};
use std::net::{TcpListener, TcpStream};
use std::path::Path;
use std::process::Stdio;
use std::time::Duration;

use super::Mechanism;
use super::policy::{Access, Policy};
use crate::paths::resolve_links;
use crate::process::{Scratch, helper};

const TIMEOUT: Duration = Duration::from_secs(30);
const ALLOWED: &str = "allowed to be read";
const FORBIDDEN: &str = "forbidden to be read";

/// The error says why the mechanism cannot be used.
pub async fn prove(mechanism: &Mechanism) -> Result<(), String> {
    let scratch = Scratch::anonymous();
    let folder = resolve_links(scratch.ensure().map_err(|fault| fault.message)?);
    attempt_escape(mechanism, &folder).await.map_err(|error| error.to_string())
}

async fn attempt_escape(mechanism: &Mechanism, folder: &Path) -> io::Result<()> {
    let open = folder.join("open");
    let temporary = folder.join("tmp");
    let program = std::env::current_exe()?;
    [&open, &temporary].into_iter().try_for_each(fs::create_dir)?;
    for (name, text) in [("open/allowed", ALLOWED), ("open/withheld", FORBIDDEN), ("outside", FORBIDDEN), ("note", "")]
    {
        fs::write(folder.join(name), text)?;
    }
    let mut policy = Policy::new(open.clone(), temporary);
    policy.show(&open);
    policy.show(&program);
    policy.set(open.join("withheld"), Access::Replaced(folder.join("note")));
    let listener = TcpListener::bind("127.0.0.1:0")?;
    listener.set_nonblocking(true)?;

    let mut command = tokio::process::Command::from(mechanism.command(&policy, folder)?);
    command.arg(program).args([helper::FLAG, "probe"]).arg(listener.local_addr()?.to_string());
    command.current_dir(&open).stdin(Stdio::null()).kill_on_drop(true);
    let output = tokio::time::timeout(TIMEOUT, command.output()).await??;
    let printed = String::from_utf8_lossy(&output.stdout);
    let problem = if !output.status.success() || !printed.contains(ALLOWED) {
        format!("it does not run ({})", String::from_utf8_lossy(&output.stderr).trim())
    } else if printed.contains(FORBIDDEN) {
        "it let a forbidden read through".into()
    } else if open.join("made").exists() || fs::read_to_string(open.join("allowed"))? != ALLOWED {
        "it let a forbidden write through".into()
    } else if !listener.accept().is_err_and(|error| error.kind() == ErrorKind::WouldBlock) {
        "it let a forbidden connection through".into()
    } else {
        return Ok(());
    };
    Err(io::Error::other(problem))
}

/// Runs inside the confinement. It tries each forbidden action, and the parent process checks which ones took effect.
pub fn run_probe(arguments: &[OsString]) {
    for name in ["allowed", "withheld", "../outside"] {
        println!("{}", fs::read_to_string(name).unwrap_or_default());
    }
    for name in ["allowed", "made"] {
        let _ = fs::write(name, "written");
    }
    for address in arguments.iter().filter_map(|address| address.to_str()) {
        let _ = TcpStream::connect(address);
    }
}
