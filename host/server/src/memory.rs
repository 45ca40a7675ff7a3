//! Decides how much memory the server may use.

use std::path::Path;

const MIB: u64 = 1 << 20;
/// Less would leave a tenant no room for one sandbox of the default size.
const LEAST: u64 = 256 * MIB;
/// The default where the machine does not say what it has.
const USUAL: u64 = 2048 * MIB;

/// What the operator asked for, held to what the machine has. The default is half of that, which leaves the rest to
/// agents' processes and to the system.
pub fn memory_to_use(asked: Option<u64>) -> u64 {
    let bytes = match (asked, machine_memory(Path::new("/"))) {
        (Some(asked), Some(machine)) => asked.min(machine / 4 * 3),
        (None, Some(machine)) => machine / 2,
        (asked, None) => asked.unwrap_or(USUAL),
    };
    bytes.max(LEAST)
}

/// The machine's memory, or the lowest limit of the control groups that the process is in.
fn machine_memory(root: &Path) -> Option<u64> {
    let read = |path: &Path| std::fs::read_to_string(root.join(path)).ok();
    let meminfo = read("proc/meminfo".as_ref())?;
    let kib = meminfo.lines().find_map(|line| line.strip_prefix("MemTotal:"))?.trim().strip_suffix(" kB")?;
    let mut lowest = kib.parse::<u64>().ok()? << 10;
    for line in read("proc/self/cgroup".as_ref()).unwrap_or_default().lines() {
        let (mount, file, group) = match line.splitn(3, ':').collect::<Vec<_>>()[..] {
            [_, "", group] => ("sys/fs/cgroup", "memory.max", group),
            [_, "memory", group] => ("sys/fs/cgroup/memory", "memory.limit_in_bytes", group),
            _ => continue,
        };
        for group in Path::new(group.trim_start_matches('/')).ancestors() {
            let limit = read(&Path::new(mount).join(group).join(file)).and_then(|limit| limit.trim().parse().ok());
            lowest = lowest.min(limit.unwrap_or(u64::MAX));
        }
    }
    Some(lowest)
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_lowest_limit_of_any_enclosing_group_is_the_machines_memory() {
        let root = tempfile::tempdir().unwrap();
        let write = |path: &str, text: &str| {
            std::fs::create_dir_all(root.path().join(path).parent().unwrap()).unwrap();
            std::fs::write(root.path().join(path), text).unwrap();
            machine_memory(root.path())
        };
        assert_eq!(write("proc/meminfo", "MemTotal:     8 kB\nMemFree: 1 kB\n"), Some(8192));
        write("proc/self/cgroup", "4:memory:/old\n0::/pod/app\n");
        assert_eq!(write("sys/fs/cgroup/pod/app/memory.max", "max\n"), Some(8192));
        assert_eq!(write("sys/fs/cgroup/pod/memory.max", "5000\n"), Some(5000));
        assert_eq!(write("sys/fs/cgroup/memory/memory.limit_in_bytes", "4000\n"), Some(4000));
    }
}
