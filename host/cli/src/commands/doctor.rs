//! `doctor`: checks that runs can work on this machine, and says how to mend what is wrong.

use std::io;
use std::path::Path;

use console::style;
use rustix::fs::{Access, access};
use wfx_core::Script;
use wfx_engine::Engine;
use wfx_engine::agents::{BackendChoice, Check, Dirs, Health, check_machine, without_login};
use wfx_engine::sandbox::{Unusable, check_cache, check_precompiled};

use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal::{self, safe};
use crate::traces::Collector;

/// The width of the status and the name, under which a check's further lines are aligned.
const MARGIN: usize = 19;

pub async fn run(location: &Location, backend: BackendChoice, json: bool) -> anyhow::Result<Exit> {
    anyhow::ensure!(location.server.is_none(), "`doctor` checks this machine, so it does not work with --server");
    let checks = match location.local() {
        Ok(engine) => check_all(&engine, backend).await?,
        Err(error) => {
            let mend = "Mend that and run `wfx doctor` again, since the other checks depend on it";
            vec![Check::new("settings", Health::Problem, format!("{error:#}"), mend)]
        }
    };
    if json {
        terminal::out_json(&checks)?;
    } else {
        terminal::out(&checks.iter().map(describe).collect::<String>())?;
    }
    Ok(if checks.iter().any(|check| check.status == Health::Problem) { Exit::Failed } else { Exit::Ok })
}

async fn check_all(engine: &Engine, backend: BackendChoice) -> anyhow::Result<Vec<Check>> {
    let dirs = Dirs::of_user()?;
    let mut checks = vec![check_sandbox(engine).await, check_package()];
    checks.extend(check_machine(&engine.settings, backend, &engine.workspace).await);
    checks.extend(engine.runs_dir.as_deref().map(check_runs));
    checks.extend([check_key(engine, &dirs.data), check_cache_folder(&dirs.cache), check_traces()]);
    Ok(checks)
}

async fn check_sandbox(engine: &Engine) -> Check {
    let script = Script::new("doctor.js", "return 1");
    let problem = match engine.check(&script).await {
        Ok(checked) => checked.errors.first().map(|error| error.message.clone()),
        Err(error) => Some(error.to_string()),
    };
    match problem {
        None => Check::ok("sandbox", format!("wfx {} compiles a script", env!("CARGO_PKG_VERSION"))),
        Some(problem) => {
            let mend =
                "A sandbox reserves over 4 GiB of addresses, so lift any `ulimit -v`. Check [limits] in the settings";
            Check::new("sandbox", Health::Problem, problem, mend)
        }
    }
}

fn check_package() -> Check {
    match check_precompiled() {
        Ok(()) => Check::ok("runtime", "the package's code is used for a first run"),
        Err(Unusable::Missing) => Check::ok("runtime", "is compiled on first use"),
        Err(problem) => {
            let mend = "Install wfx again, into a folder of its own. Until then a first run compiles the runtime";
            Check::new("runtime", Health::Warning, problem, mend)
        }
    }
}

fn check_runs(folder: &Path) -> Check {
    match can_write_in(folder) {
        Ok(()) => Check::ok("runs", folder.display()),
        Err(error) => Check::new("runs", Health::Problem, error, "Name another folder with --runs-dir or WFX_RUNS_DIR"),
    }
}

fn check_key(engine: &Engine, folder: &Path) -> Check {
    let problem = match engine.installation.signer() {
        Ok(Some(signer)) => return Check::ok("key", signer),
        Ok(None) => match can_write_in(folder) {
            Ok(()) => return Check::ok("key", format!("the first run makes one in {}", folder.display())),
            Err(error) => error.to_string(),
        },
        Err(error) => error.to_string(),
    };
    Check::new("key", Health::Problem, problem, "Mend that, or set XDG_DATA_HOME to a folder that you can write")
}

fn check_cache_folder(folder: &Path) -> Check {
    match check_cache(folder).and_then(|()| can_write_in(folder)) {
        Ok(()) => Check::ok("cache", folder.display()),
        Err(error) => {
            let detail = format!("{} cannot be used, so each run starts slowly: {error}", folder.display());
            let mend = "Make it a folder of yours that nobody else can write, or set XDG_CACHE_HOME";
            Check::new("cache", Health::Warning, detail, mend)
        }
    }
}

fn check_traces() -> Check {
    match Collector::from_environment() {
        Ok(Some(collector)) => Check::ok("traces", format!("go to {}", without_login(&collector.url))),
        Ok(None) => Check::new("traces", Health::Absent, "are not exported", "Set OTEL_EXPORTER_OTLP_ENDPOINT"),
        Err(error) => Check::new("traces", Health::Warning, "are not exported", format!("{error:#}")),
    }
}

/// Whether files could be made in the folder, which need not exist yet. Nothing is written.
fn can_write_in(folder: &Path) -> io::Result<()> {
    let nearest = folder.ancestors().find(|path| path.symlink_metadata().is_ok()).unwrap_or(folder);
    if !nearest.is_dir() {
        return Err(io::Error::other(format!("{} is not a folder", nearest.display())));
    }
    access(nearest, Access::WRITE_OK | Access::EXEC_OK)
        .map_err(|error| io::Error::other(format!("cannot write in {}: {error}", nearest.display())))
}

fn describe(Check { name, status, detail, mend }: &Check) -> String {
    let status = match status {
        Health::Ok => style("ok").green(),
        Health::Absent => style("absent").dim(),
        Health::Warning => style("warning").yellow(),
        Health::Problem => style("problem").red(),
    };
    let mut text = safe(detail).trim_end().to_owned();
    if let Some(mend) = mend {
        text += &format!("\n→ {}", safe(mend));
    }
    format!("{status:9}{name:10}{}\n", text.replace('\n', &format!("\n{:MARGIN$}", "")))
}
