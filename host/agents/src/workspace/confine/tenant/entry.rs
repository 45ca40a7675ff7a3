//! The first process of a tenant's sandbox. It reports to the server, and runs the command under restrictions.
//!
//! It makes the mounts inside the workspace, which bubblewrap cannot do safely: bubblewrap follows links while the
//! whole machine is still in sight, and another of the tenant's commands can put a link anywhere at any moment.

use std::ffi::{OsStr, OsString};
use std::fs;
use std::io;
use std::os::fd::{AsFd, AsRawFd, BorrowedFd, FromRawFd, OwnedFd};
use std::path::Path;
use std::process::{Child, Command};

use rustix::fs::{CWD, Mode, OFlags, ResolveFlags};
use rustix::process::{DumpableBehavior, Pid, Resource, Rlimit, getrlimit, setrlimit};
use rustix::thread::{CapabilitySet, CapabilitySets, CpuSet};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq, Ne};

use super::plan::SandboxPlan;
use crate::process::supervisor::wait_for;
use crate::workspace::confine::handover;
use crate::workspace::confine::policy::Access;
use crate::workspace::confine::seccomp::{self, Fallible, when};

const LOWEST_PRIORITY: i32 = 19;
const MAX_OPEN_FILES: u64 = 4096;
/// The `ioctl` requests that do what `fallocate` does.
const RESERVE_SPACE: [i32; 3] = [0x4030_5828, 0x4030_582a, 0x4030_5839];

/// Returns the command's exit code. When this process ends, the kernel ends all the others in the sandbox.
pub fn enter(plan: &OsStr, program: &OsStr, arguments: &[OsString]) -> Fallible<i32> {
    handover::close_own_program();
    let plan: SandboxPlan = serde_json::from_slice(&fs::read(plan)?)?;
    mount_all(&plan).map_err(|error| format!("cannot mount the workspace: {error}"))?;
    // When the machine runs out of memory, commands go first.
    fs::write("/proc/self/oom_score_adj", "1000")?;
    lower(Resource::Fsize, handover::send(&plan.socket, plan.network)?)?;
    lower(Resource::Nofile, MAX_OPEN_FILES)?;
    lower(Resource::Nice, 0)?;
    lower(Resource::Rtprio, 0)?;
    // A limit of one byte also keeps a core dump from being piped to the machine's crash handler.
    lower(Resource::Core, 1)?;
    rustix::process::set_dumpable_behavior(DumpableBehavior::NotDumpable)?;

    // The remaining restrictions bind one thread and what it starts. The main thread keeps its priority, so that it can
    // be killed at once among any number of busy processes, and its capability, so that no command can change that.
    let start = || -> Fallible<Child> {
        let none = CapabilitySet::empty();
        rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
        keep_to_cores(&plan)?;
        rustix::process::setpriority_process(None, LOWEST_PRIORITY)?;
        refuse_calls()?;
        Ok(Command::new(program).args(arguments).spawn()?)
    };
    let started = std::thread::scope(|scope| scope.spawn(|| start().map_err(|error| error.to_string())).join());
    let command = started.map_err(|_| "the command could not be started")??;
    Ok(wait_for(Pid::from_child(&command))?)
}

#[allow(unsafe_code, reason = "the safe wrapper of unshare is deprecated")]
fn mount_all(plan: &SandboxPlan) -> io::Result<()> {
    // SAFETY: A new mount namespace changes nothing that the standard library relies on.
    unsafe { rustix::thread::unshare_unsafe(rustix::thread::UnshareFlags::NEWNS) }?;
    let bind_path = |source: &str, target: &str, writable| {
        bind(&open(CWD, source.as_ref())?, &open(CWD, target.as_ref())?, writable)
    };
    // Files in `/dev`, and mappings of `/dev/zero`, would hold memory that no process is charged for. `/dev/full` reads
    // as zeros too.
    bind_path("/dev/full", "/dev/zero", false)?;
    bind_path("/dev", "/dev", false)?;

    // The first mount covers this one, through which the others still find their sources.
    let workspace = open(CWD, &plan.workspace)?;
    for (path, access) in &plan.mounts {
        let source = match access {
            Access::Read | Access::Write => {
                open(workspace.as_fd(), &Path::new(".").join(path.strip_prefix(&plan.workspace).unwrap_or(path)))
            }
            Access::Hidden => open(CWD, &plan.empty_folder),
            Access::Replaced(cover) => open(CWD, cover),
        };
        match source.and_then(|source| bind(&source, &open(CWD, path)?, *access == Access::Write)) {
            Err(error) if error.kind() == io::ErrorKind::NotFound && *path != plan.workspace => {}
            mounted => mounted?,
        }
    }
    // This comes last, since the workspace may be under `/tmp`, and its copy must have the same mounts.
    bind_path("/tmp", "/dev/shm", true)?;
    std::env::set_current_dir(&plan.workspace)
}

/// Fails if there is a link anywhere in `path`.
fn open(folder: BorrowedFd, path: &Path) -> io::Result<OwnedFd> {
    Ok(rustix::fs::openat2(folder, path, OFlags::PATH | OFlags::CLOEXEC, Mode::empty(), ResolveFlags::NO_SYMLINKS)?)
}

/// Shows `source`, with all that is mounted in it, in the place of `target`.
#[allow(unsafe_code, reason = "the C library has no wrappers for these calls")]
fn bind(source: &OwnedFd, target: &OwnedFd, writable: bool) -> io::Result<()> {
    use libc::*;
    let check = |result: c_long| if result < 0 { Err(io::Error::last_os_error()) } else { Ok(result) };
    let itself = c"".as_ptr();
    let whole = (AT_EMPTY_PATH | AT_RECURSIVE) as c_uint;
    let attr_set = if writable { 0 } else { MOUNT_ATTR_RDONLY };
    let attributes = mount_attr { attr_set, attr_clr: 0, propagation: 0, userns_fd: 0 };
    // SAFETY: Each pointer is to a live value of the type that the call reads, and `open_tree` gives a new descriptor.
    unsafe {
        let flags = whole | OPEN_TREE_CLONE | OPEN_TREE_CLOEXEC;
        let copy = OwnedFd::from_raw_fd(check(syscall(SYS_open_tree, source.as_raw_fd(), itself, flags))? as c_int);
        let size = size_of::<mount_attr>();
        check(syscall(SYS_mount_setattr, copy.as_raw_fd(), itself, whole, &raw const attributes, size))?;
        let flags = MOVE_MOUNT_F_EMPTY_PATH | MOVE_MOUNT_T_EMPTY_PATH;
        check(syscall(SYS_move_mount, copy.as_raw_fd(), itself, target.as_raw_fd(), itself, flags))?;
    }
    Ok(())
}

fn keep_to_cores(plan: &SandboxPlan) -> io::Result<()> {
    let allowed = rustix::thread::sched_getaffinity(None)?;
    let mut cores: Vec<_> = (0..CpuSet::MAX_CPU).filter(|&core| allowed.is_set(core)).collect();
    // No shell runs on the first core, so that the server always has one.
    if cores.len() > 1 {
        cores.remove(0);
    }
    let mut chosen = CpuSet::new();
    for number in 0..plan.cores.min(cores.len()) {
        chosen.set(cores[(plan.first_core + number) % cores.len()]);
    }
    Ok(rustix::thread::sched_setaffinity(None, &chosen)?)
}

fn lower(resource: Resource, limit: u64) -> io::Result<()> {
    let limit = Some(getrlimit(resource).maximum.map_or(limit, |maximum| maximum.min(limit)));
    Ok(setrlimit(resource, Rlimit { current: limit, maximum: limit })?)
}

/// Refuses the calls that would get round a limit.
fn refuse_calls() -> Fallible<()> {
    use libc::*;
    // These hold memory that belongs to no process, or hide their arguments from the filter. A program that is told
    // that the kernel lacks one usually goes on without it.
    let mut absent = vec![SYS_memfd_create, SYS_memfd_secret, SYS_shmget, SYS_msgget, SYS_semget, SYS_mq_open];
    absent.extend([SYS_clone3, SYS_io_uring_setup, SYS_bpf, SYS_keyctl, SYS_add_key, SYS_request_key]);
    seccomp::refuse(seccomp::always(absent), ENOSYS)?;

    // These fill a disk faster than it can be measured. The C library then writes the blocks instead.
    let mut reserving = seccomp::always([SYS_fallocate]);
    reserving.insert(SYS_ioctl, RESERVE_SPACE.iter().map(|&request| when(1, Eq, &[request])).collect::<Fallible<_>>()?);
    seccomp::refuse(reserving, EOPNOTSUPP)?;

    let has = |argument, flags: c_int| when(argument, MaskedEq(flags as u64), &[flags]);
    let mut forbidden = seccomp::always([SYS_sched_setaffinity]);
    // In a user namespace of its own, a process could mount a file system in memory.
    forbidden.insert(SYS_unshare, vec![has(0, CLONE_NEWUSER)?]);
    forbidden.insert(SYS_clone, vec![has(0, CLONE_NEWUSER)?]);
    // Such pages stay in memory, uncounted, after most of the mapping is gone.
    forbidden.insert(SYS_mmap, vec![has(3, MAP_SHARED | MAP_ANONYMOUS)?]);
    // Some other families, such as that of a virtual machine's host, are not bound by the network namespace.
    forbidden.insert(SYS_socket, vec![when(0, Ne, &[AF_UNIX, AF_INET, AF_INET6, AF_NETLINK])?]);
    seccomp::refuse(forbidden, EPERM)
}
