//! Confines a command with Seatbelt, on macOS. Like every mechanism, it is used only once the probe has seen it hold.

use std::path::Path;
use std::process::Command;

use super::policy::{Access, Policy};
use crate::paths::resolve_links;

/// What any program needs in order to start. Of two rules that match, Seatbelt follows the later.
const PREAMBLE: &str = r#"(version 1)
(deny default)
(allow process-exec process-fork sysctl-read file-read-metadata)
(allow signal process-info* (target same-sandbox))
(allow mach-lookup (global-name "com.apple.system.opendirectoryd.libinfo"))
(allow file-read* (literal "/") (subpath "/System/Library") (subpath "/System/Volumes/Preboot/Cryptexes")
  (subpath "/Library/Developer") (subpath "/Applications/Xcode.app") (subpath "/opt/homebrew")
  (subpath "/private/var/db/dyld") (subpath "/private/var/db/timezone") (subpath "/private/var/select")
  (subpath "/private/etc/ssl") (literal "/dev/random") (literal "/dev/urandom") (literal "/dev/zero"))
(allow file-read* file-write-data (literal "/dev/null") (subpath "/dev/fd"))
"#;
const NETWORK: &str = r#"(allow network-outbound (remote ip) (literal "/private/var/run/mDNSResponder"))
(allow network-bind network-inbound (local ip))
(allow system-socket)
(allow mach-lookup (global-name "com.apple.trustd.agent") (global-name "com.apple.SystemConfiguration.configd"))
"#;

pub fn command(sandbox_exec: &Path, policy: &Policy) -> Command {
    let mut command = Command::new(sandbox_exec);
    let mut profile = PREAMBLE.to_owned();
    if policy.network {
        profile += NETWORK;
    }
    let paths = policy.paths.iter().chain([(&policy.temporary, &Access::Write)]);
    for (number, (path, access)) in paths.enumerate() {
        // A path is passed as a parameter, so that no name can be read as part of the profile.
        let mut parameter = std::ffi::OsString::from(format!("P{number}="));
        parameter.push(resolve_links(path));
        command.arg("-D").arg(parameter);
        let all = format!(r#"(subpath (param "P{number}"))"#);
        let itself = format!(r#"(literal (param "P{number}"))"#);
        profile += &match access {
            Access::Read => format!("(allow file-read* {all})\n(deny file-write* {all})\n"),
            Access::Write => format!("(allow file-read* file-write* {all})\n(deny file-write-unlink {itself})\n"),
            Access::Hidden | Access::Replaced(_) => format!("(deny file-read-data file-write* {all})\n"),
        };
    }
    command.arg("-p").arg(profile);
    command
}
