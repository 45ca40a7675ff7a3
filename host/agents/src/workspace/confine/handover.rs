//! Starts wfx as a helper inside a bubblewrap sandbox, and hands the helper's open files over to the wfx outside.
//!
//! That is how a proxy outside comes to listen in a sandbox that has no network.

use std::fs::File;
use std::io::{self, Read, Write};
use std::net::TcpListener;
use std::os::fd::{AsRawFd, OwnedFd, RawFd};
use std::path::Path;
use std::process::Command;

use serde::{Deserialize, Serialize};
use tokio::io::{AsyncBufReadExt, AsyncWriteExt, BufReader};
use tokio::net::{UnixListener, UnixStream};

use crate::process::helper;

/// Where the proxy listens, in the sandbox's own network.
pub const PROXY_ADDRESS: &str = "127.0.0.1:3128";

/// What the helper sends, as a line of JSON.
#[derive(Serialize, Deserialize)]
struct Descriptors {
    processes: RawFd,
    proxy: Option<RawFd>,
}

/// What a helper has handed over.
pub struct Handover {
    /// The sandbox's own `/proc`, which lists its processes and no others.
    pub processes: OwnedFd,
    /// It listens on [`PROXY_ADDRESS`].
    pub proxy: Option<TcpListener>,
    pub helper: WaitingHelper,
}

pub struct WaitingHelper(UnixStream);

/// A command in which `bubblewrap` runs the helper for `job`, with the arguments appended to it.
pub fn helper_in(bubblewrap: &Command, job: &str) -> io::Result<Command> {
    // The program is passed as an open file, since an upgrade may have taken its name.
    let mut command = Command::new("/bin/sh");
    command.args(["-c", r#"exec "$@" 3<"$0""#]).arg(helper::this_program()?);
    command.arg(bubblewrap.get_program()).args(bubblewrap.get_args());
    command.args(["/proc/self/fd/3", helper::FLAG, job]);
    Ok(command)
}

/// A helper does this first, so that nothing that it starts can change wfx's program.
#[cfg(target_os = "linux")]
#[allow(unsafe_code, reason = "an inherited descriptor has no owner that could close it")]
pub fn close_own_program() {
    // SAFETY: This program was started through descriptor 3, and nothing in it uses that.
    unsafe { libc::close(3) };
}

/// The helper's side. It returns once it is released, with the most bytes that a file may have.
pub fn send(socket: &Path, has_proxy: bool) -> io::Result<u64> {
    let processes = File::open("/proc")?;
    let proxy = has_proxy.then(|| TcpListener::bind(PROXY_ADDRESS)).transpose()?;
    let descriptors = Descriptors { processes: processes.as_raw_fd(), proxy: proxy.as_ref().map(AsRawFd::as_raw_fd) };
    let mut outside = std::os::unix::net::UnixStream::connect(socket)?;
    outside.write_all((serde_json::to_string(&descriptors)? + "\n").as_bytes())?;
    let mut reply = [0; 8];
    outside.read_exact(&mut reply)?;
    Ok(u64::from_be_bytes(reply))
}

/// Waits for a helper. The socket is closed before anything else runs in the sandbox.
pub async fn receive(listener: UnixListener) -> io::Result<Handover> {
    let (mut helper, _) = listener.accept().await?;
    let mut line = String::new();
    if BufReader::new(&mut helper).read_line(&mut line).await? == 0 {
        return Err(io::Error::other("its sandbox ended as it began"));
    }
    let Descriptors { processes, proxy } = serde_json::from_str(&line)?;
    Ok(Handover {
        processes: copy_descriptor(&helper, processes)?,
        proxy: proxy.map(|number| copy_descriptor(&helper, number)).transpose()?.map(TcpListener::from),
        helper: WaitingHelper(helper),
    })
}

impl WaitingHelper {
    /// Lets it start the command.
    pub async fn release(mut self, largest_file: u64) -> io::Result<()> {
        self.0.write_u64(largest_file).await
    }
}

/// A copy of an open file of the process at the other end of `peer`.
#[cfg(target_os = "linux")]
fn copy_descriptor(peer: &UnixStream, number: RawFd) -> io::Result<OwnedFd> {
    use rustix::process::{Pid, PidfdFlags, PidfdGetfdFlags, pidfd_getfd, pidfd_open};
    let pid = peer.peer_cred()?.pid().and_then(Pid::from_raw).ok_or(io::ErrorKind::NotFound)?;
    Ok(pidfd_getfd(pidfd_open(pid, PidfdFlags::empty())?, number, PidfdGetfdFlags::empty())?)
}

#[cfg(not(target_os = "linux"))]
fn copy_descriptor(_: &UnixStream, _: RawFd) -> io::Result<OwnedFd> {
    Err(io::ErrorKind::Unsupported.into())
}
