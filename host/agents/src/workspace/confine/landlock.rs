//! Confines a command with Landlock and seccomp, which need no privilege and so work in most containers.
//!
//! Landlock cannot make part of a writable folder read-only, so this gives a shell that only reads. It does not govern
//! modes, owners, times or sockets either, and seccomp refuses those calls.

use std::fs;
use std::path::Path;

use landlock::{
    ABI, Access as _, AccessFs, BitFlags, PathBeneath, PathFd, Ruleset, RulesetAttr, RulesetCreated,
    RulesetCreatedAttr, RulesetStatus, Scope,
};
use rustix::thread::{CapabilitySet, CapabilitySets};
use seccompiler::SeccompCmpOp::{Eq, MaskedEq};

use super::policy::{Access, Policy};
use super::seccomp::{self, Fallible, when};

/// The rights of a later version are enforced where the kernel has them.
const VERSION: ABI = ABI::V6;
const READABLE: [&str; 6] =
    ["/dev/zero", "/dev/random", "/dev/urandom", "/proc/self", "/proc/cpuinfo", "/proc/meminfo"];

/// Calls that are newer than some C libraries. Their numbers are the same on every architecture.
const FCHMODAT2: i64 = 452;
const SETXATTRAT: i64 = 463;
const REMOVEXATTRAT: i64 = 466;
const FILE_SETATTR: i64 = 469;

/// Restricts this process, and so all that it starts.
pub fn restrict(policy: &Policy) -> Fallible<()> {
    let ruleset = Ruleset::default().handle_access(AccessFs::from_all(VERSION))?.scope(Scope::from_all(VERSION))?;
    let mut ruleset = ruleset.create()?;
    for (path, access) in &policy.paths {
        if matches!(access, Access::Read | Access::Write) {
            allow_reading(&mut ruleset, policy, path)?;
        }
    }
    for path in READABLE {
        allow(&mut ruleset, path.as_ref(), AccessFs::from_read(VERSION))?;
    }
    allow(&mut ruleset, "/dev/null".as_ref(), AccessFs::from_all(VERSION))?;
    allow(&mut ruleset, &policy.temporary, AccessFs::from_all(VERSION))?;
    if ruleset.restrict_self()?.ruleset == RulesetStatus::NotEnforced {
        return Err("this kernel has no Landlock".into());
    }
    let none = CapabilitySet::empty();
    rustix::thread::set_capabilities(None, CapabilitySets { effective: none, permitted: none, inheritable: none })?;
    refuse_calls(policy.network)
}

/// Landlock only allows. To leave one file out of a folder, each of the others is allowed by itself.
fn allow_reading(ruleset: &mut RulesetCreated, policy: &Policy, path: &Path) -> Fallible<()> {
    let mut inside = policy.paths.range(path.to_owned()..).take_while(|(inner, _)| inner.starts_with(path));
    if inside.all(|(_, access)| matches!(access, Access::Read | Access::Write)) {
        return allow(ruleset, path, AccessFs::from_read(VERSION));
    }
    allow(ruleset, path, AccessFs::ReadDir.into())?;
    for entry in fs::read_dir(path)?.flatten() {
        // A rule on a link would be a rule on what it leads to.
        if !entry.file_type()?.is_symlink() && !policy.paths.contains_key(&entry.path()) {
            allow_reading(ruleset, policy, &entry.path())?;
        }
    }
    Ok(())
}

fn allow(ruleset: &mut RulesetCreated, path: &Path, rights: BitFlags<AccessFs>) -> Fallible<()> {
    let Ok(handle) = PathFd::new(path) else { return Ok(()) };
    let rights = if path.is_dir() { rights } else { rights & AccessFs::from_file(VERSION) };
    ruleset.add_rule(PathBeneath::new(handle, rights))?;
    Ok(())
}

fn refuse_calls(network: bool) -> Fallible<()> {
    use libc::*;
    let mut refused = vec![SYS_fchmod, SYS_fchmodat, FCHMODAT2, SYS_fchown, SYS_fchownat, SYS_utimensat, FILE_SETATTR];
    refused.extend([SYS_setxattr, SYS_lsetxattr, SYS_fsetxattr, SETXATTRAT]);
    refused.extend([SYS_removexattr, SYS_lremovexattr, SYS_fremovexattr, REMOVEXATTRAT]);
    refused.extend([SYS_truncate, SYS_openat2, SYS_io_uring_setup, SYS_keyctl, SYS_add_key, SYS_request_key]);
    #[cfg(target_arch = "x86_64")]
    refused.extend([SYS_chmod, SYS_chown, SYS_lchown, SYS_utime, SYS_utimes, SYS_futimesat]);
    let mut rules = seccomp::always(refused);

    // Before Linux 6.2, Landlock lets a file that is opened for reading be truncated.
    let truncates = |argument| when(argument, MaskedEq((O_ACCMODE | O_TRUNC) as u64), &[O_TRUNC]);
    rules.insert(SYS_openat, vec![truncates(2)?]);
    #[cfg(target_arch = "x86_64")]
    rules.insert(SYS_open, vec![truncates(1)?]);
    // A Unix socket could reach any service of this machine, and so could a pair of datagram sockets.
    rules.insert(SYS_socket, if network { vec![when(0, Eq, &[AF_UNIX])?] } else { Vec::new() });
    rules.insert(SYS_socketpair, vec![when(1, MaskedEq(0xf), &[SOCK_DGRAM])?]);
    seccomp::refuse(rules, EPERM)
}
