//! `serve`, and the flags that say where a server keeps things.

use std::fs::{DirBuilder, File};
use std::net::SocketAddr;
use std::os::unix::fs::DirBuilderExt;
use std::path::PathBuf;
use std::time::Duration;

use anyhow::{Context, bail, ensure};
use clap::{Args, value_parser};
use rustix::process::{Resource, Rlimit, getrlimit, setrlimit};
use tokio::net::{TcpListener, TcpSocket};
use wfx_engine::agents::BackendChoice;
use wfx_engine::store::database::Database;
use wfx_server::{Options, memory_to_use, tenants_cores};

use crate::location::Location;
use crate::output::exit::Exit;
use crate::signals::stop_on_signal;

const EMBEDDED: &str = "wfx.db";

#[derive(Args)]
pub struct Serve {
    /// The address to serve on
    #[arg(long, value_name = "ADDR", default_value = "127.0.0.1:7878")]
    listen: SocketAddr,
    #[command(flatten)]
    home: Home,
    /// The back end of every tenant: auto, api, claude, simulate or command:CMD
    #[arg(long, env = "WFX_AGENT", value_name = "BACKEND", default_value = "auto", hide_env_values = true)]
    agent: BackendChoice,
    /// The model of tenants that have no list of their own
    #[arg(long, value_name = "PROVIDER/MODEL")]
    model: Option<String>,
    /// Calls at once, of all tenants
    #[arg(long, value_name = "N", default_value_t = 256, value_parser = value_parser!(u32).range(1..))]
    slots: u32,
    /// Sandboxes in memory at once; other runs are evicted or queue
    #[arg(long, value_name = "N", default_value_t = 1000, value_parser = value_parser!(u32).range(1..=25_000))]
    sandboxes: u32,
    /// The memory that tenants share; work past it queues or is refused [default: half of the machine's]
    #[arg(long, value_name = "MIB")]
    memory: Option<u32>,
    /// The cores that one tenant's long turns may keep busy; one core is always left over
    #[arg(long, value_name = "N", default_value_t = 4, value_parser = value_parser!(u16).range(1..))]
    tenant_cores: u16,
    /// How long a silent server keeps its runs
    #[arg(long, value_name = "MS", default_value_t = 15_000, value_parser = value_parser!(u32).range(200..))]
    lease: u32,
    /// How long a shutdown waits for calls in flight
    #[arg(long, value_name = "MS", default_value_t = 20_000)]
    grace: u32,
}

#[derive(Args)]
pub struct Home {
    /// The tenants' workspaces, and the embedded store
    #[arg(
        long,
        global = true,
        env = "WFX_DATA_DIR",
        value_name = "DIR",
        default_value = "wfx-data",
        hide_env_values = true
    )]
    pub data_dir: PathBuf,
    /// Keep everything else in PostgreSQL, which any number of servers can share
    #[arg(long, global = true, env = "WFX_STORE", value_name = "postgres://…", hide_env_values = true)]
    store: Option<String>,
}

impl Home {
    pub async fn open(&self) -> anyhow::Result<Database> {
        Ok(match &self.store {
            Some(url) if url.starts_with("postgres://") || url.starts_with("postgresql://") => {
                Database::postgres(url).await?
            }
            Some(_) => bail!("--store takes a postgres:// URL; leave it out for the embedded store"),
            None => Database::sqlite(&self.data_dir.join(EMBEDDED))?,
        })
    }

    /// Refuses a data folder that was mistyped or left out, where opening would make an empty store.
    pub fn check(&self) -> anyhow::Result<()> {
        let file = self.data_dir.join(EMBEDDED);
        let exists =
            self.store.is_some() || file.try_exists().with_context(|| format!("cannot read {}", file.display()))?;
        ensure!(exists, "there is no store in {}; give the server's --data-dir or --store", self.data_dir.display());
        Ok(())
    }

    fn make_dir(&self) -> anyhow::Result<PathBuf> {
        let made = DirBuilder::new().recursive(true).mode(0o700).create(&self.data_dir);
        let dir = made.and_then(|()| self.data_dir.canonicalize());
        dir.with_context(|| format!("cannot use {} as the data folder", self.data_dir.display()))
    }
}

pub async fn serve(location: &Location, args: Serve) -> anyhow::Result<Exit> {
    check_mappings(args.sandboxes)?;
    let closing = stop_on_signal()?;
    tracing_subscriber::fmt()
        .json()
        .flatten_event(true)
        .with_target(false)
        .with_writer(std::io::stderr)
        .log_internal_errors(false)
        .init();
    // Each connection and each agent takes a descriptor, and the usual soft limit is 1,024.
    let most = getrlimit(Resource::Nofile).maximum;
    _ = setrlimit(Resource::Nofile, Rlimit { current: most, maximum: most });

    let data_dir = args.home.make_dir()?;
    let database = args.home.open().await?;
    let lock = args.home.store.is_none().then(|| File::create(data_dir.join("serve.lock"))).transpose()?;
    if lock.as_ref().is_some_and(|lock| lock.try_lock().is_err()) {
        bail!("another server is using {}; to run several, give them all --store postgres://…", data_dir.display());
    }
    let listener = listen(args.listen).with_context(|| format!("cannot listen on {}", args.listen))?;
    let options = Options {
        database,
        data_dir,
        settings: location.dirs()?.named_settings,
        backend: args.agent,
        model: args.model,
        slots: args.slots,
        sandboxes: args.sandboxes,
        memory: memory_to_use(args.memory.map(|mib| u64::from(mib) << 20)),
        tenant_cores: tenants_cores().min(args.tenant_cores.into()),
        lease: Duration::from_millis(args.lease.into()),
        grace: Duration::from_millis(args.grace.into()),
    };
    wfx_server::serve(listener, options, closing).await?;
    Ok(Exit::Ok)
}

/// Past the kernel's limit on memory mappings, runs would fail to start.
fn check_mappings(sandboxes: u32) -> anyhow::Result<()> {
    let needed = 6 * sandboxes + 2000;
    let limit = std::fs::read_to_string("/proc/sys/vm/max_map_count").ok().and_then(|limit| limit.trim().parse().ok());
    if limit.is_some_and(|limit: u32| limit < needed) {
        bail!("--sandboxes {sandboxes} needs more memory mappings; first run: sysctl vm.max_map_count={needed}");
    }
    Ok(())
}

fn listen(address: SocketAddr) -> std::io::Result<TcpListener> {
    let socket = if address.is_ipv4() { TcpSocket::new_v4() } else { TcpSocket::new_v6() }?;
    socket.set_reuseaddr(true)?;
    socket.bind(address)?;
    socket.listen(4096)
}
