//! What one command may see and change, in terms that every mechanism can follow.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use serde::{Deserialize, Serialize};

use crate::paths::resolve_links;

const SYSTEM: &str = "/usr /bin /sbin /lib /lib32 /lib64 /nix/store /etc/alternatives /etc/ld.so.cache /etc/localtime \
                      /etc/ssl/certs /etc/ssl/openssl.cnf /etc/pki/tls/certs /etc/pki/ca-trust /etc/ca-certificates \
                      /etc/hosts /etc/resolv.conf /etc/nsswitch.conf /etc/services /etc/os-release";

#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub enum Access {
    Read,
    Write,
    /// A folder whose contents are out of reach.
    Hidden,
    /// This other file or folder is shown in its place, read-only. Without mounts, the path is just out of reach.
    Replaced(PathBuf),
}

/// The access to a path is that of its nearest ancestor in `paths`. A path with no such ancestor is out of reach.
#[derive(Clone, Debug, Serialize, Deserialize)]
pub struct Policy {
    /// A folder comes before all that is in it.
    pub paths: BTreeMap<PathBuf, Access>,
    pub network: bool,
    /// Where the command starts.
    pub dir: PathBuf,
    /// The writable folder that serves as `/tmp`.
    pub temporary: PathBuf,
    /// Shown as an empty folder where mounts can do that.
    pub home: Option<PathBuf>,
}

impl Policy {
    /// Gives the system's programs and libraries, and nothing else.
    pub fn new(dir: PathBuf, temporary: PathBuf) -> Self {
        let paths = SYSTEM.split_whitespace().map(|path| (path.into(), Access::Read)).collect();
        Self { paths, network: false, dir, temporary, home: None }
    }

    fn access(&self, path: &Path) -> Option<&Access> {
        path.ancestors().find_map(|above| self.paths.get(above))
    }

    pub fn can_read(&self, path: &Path) -> bool {
        matches!(self.access(path), Some(Access::Read | Access::Write))
    }

    pub fn can_write(&self, path: &Path) -> bool {
        self.access(path) == Some(&Access::Write)
    }

    pub fn set(&mut self, path: impl Into<PathBuf>, access: Access) {
        self.paths.insert(path.into(), access);
    }

    /// Makes a path readable, if it is not.
    pub fn show(&mut self, path: &Path) {
        if !self.can_read(path) {
            self.set(path, Access::Read);
        }
    }

    /// Makes a writable path read-only. A link is left alone, since a mount would show what it leads to.
    pub fn freeze(&mut self, path: &Path) {
        if self.can_write(path) && path.exists() && resolve_links(path) == path {
            self.set(path, Access::Read);
        }
    }

    /// Keeps the folders above `path` from being renamed, which would move it out from under a rule about its name.
    /// A mount point cannot be renamed.
    pub fn pin(&mut self, path: &Path) {
        for above in path.ancestors().skip(1) {
            if self.can_write(above) {
                self.set(above, Access::Write);
            }
        }
    }

    /// Hides a folder under each name by which it can be reached.
    pub fn hide(&mut self, folder: &Path) {
        let shown = self.paths.iter().filter(|(_, access)| matches!(access, Access::Read | Access::Write));
        let names: Vec<_> =
            shown.filter_map(|(path, _)| Some(path.join(folder.strip_prefix(resolve_links(path)).ok()?))).collect();
        for name in names {
            if self.can_read(&name) {
                self.pin(&name);
                self.set(name, Access::Hidden);
            }
        }
    }

    pub fn make_read_only(&mut self) {
        for access in self.paths.values_mut().filter(|access| **access == Access::Write) {
            *access = Access::Read;
        }
    }
}
