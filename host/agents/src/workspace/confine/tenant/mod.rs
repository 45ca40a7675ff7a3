//! Holds the commands of a server's tenant to its limits, and to public addresses.
//!
//! It takes no privilege and no cgroup, and holds for root too. `sandbox` starts bubblewrap with no network, and in it
//! a helper, `entry`, which gives up what the kernel can withhold and then runs the command. `processes` and
//! `storage` measure the rest, and end the commands that pass a limit.

#[cfg(target_os = "linux")]
pub mod entry;
mod limits;
mod plan;
mod processes;
mod sandbox;
mod storage;

pub use self::limits::{ShellLimits, ShellUse};
pub use self::sandbox::{Sandbox, check_tenant_shell};
pub use self::storage::disk_use;
