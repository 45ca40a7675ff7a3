//! Counts the processes and the memory of a tenant's commands, and ends the largest while they are over a limit.

use std::collections::HashMap;
use std::io;
use std::os::fd::OwnedFd;
use std::sync::{Arc, OnceLock, Weak};
use std::time::Duration;

use cap_std::fs::Dir;
use parking_lot::Mutex;
use rustix::fs::{AtFlags, FileType};

const INTERVAL: Duration = Duration::from_millis(25);
/// What a socket is taken to hold in the kernel's buffers.
const BYTES_PER_SOCKET: u64 = 256 << 10;
/// The lines of a process's status that add up to its memory, each in KiB.
const MEMORY_FIELDS: [&str; 4] = ["RssAnon:", "RssShmem:", "VmSwap:", "VmPTE:"];

#[derive(Clone, Copy, Default)]
pub struct Amounts {
    pub processes: u64,
    pub memory: u64,
}

/// A tenant's commands. A thread watches them for as long as there are any.
#[derive(Default)]
pub struct RunningCommands(Mutex<Vec<Weak<RunningCommand>>>);

/// It is watched until it is dropped.
pub struct RunningCommand {
    /// Its sandbox's `/proc`.
    proc: Dir,
    limits: Amounts,
    /// Why it was ended, if it was.
    ended: OnceLock<String>,
}

impl RunningCommands {
    pub fn add(self: &Arc<Self>, proc: OwnedFd, limits: Amounts) -> io::Result<Arc<RunningCommand>> {
        let command =
            Arc::new(RunningCommand { proc: Dir::from_std_file(proc.into()), limits, ended: OnceLock::new() });
        let mut commands = self.0.lock();
        // Only the thread empties the list, and it ends when it does.
        if commands.is_empty() {
            let watched = self.clone();
            std::thread::Builder::new().name("shell-limits".into()).spawn(move || watched.watch())?;
        }
        commands.push(Arc::downgrade(&command));
        Ok(command)
    }

    fn watch(&self) {
        loop {
            std::thread::sleep(INTERVAL);
            let mut commands = self.0.lock();
            commands.retain(|command| command.strong_count() > 0);
            if commands.is_empty() {
                return;
            }
            drop(commands);
            self.enforce();
        }
    }

    fn running(&self) -> Vec<Arc<RunningCommand>> {
        self.0.lock().iter().filter_map(Weak::upgrade).filter(|command| command.why_ended().is_none()).collect()
    }

    fn enforce(&self) {
        let running = self.running();
        // The latest command has the latest terms.
        let Some(Amounts { processes, memory }) = running.last().map(|command| command.limits) else { return };
        let mut measured: Vec<_> = running.iter().map(|command| (command, command.measure())).collect();
        let why = format!("your commands passed the limit of {processes} processes and threads (shell-processes)");
        end_largest(&mut measured, |used| used.processes, processes, &why);
        let why = format!("your commands passed the limit of {} MiB of memory (shell-memory)", memory >> 20);
        end_largest(&mut measured, |used| used.memory, memory, &why);
    }

    /// The bytes on disk of the files that commands have deleted and still hold open.
    pub fn deleted_bytes(&self) -> u64 {
        let mut files = HashMap::new();
        for process in self.running().iter().flat_map(|command| numbered_folders(&command.proc)) {
            let Ok(descriptors) = process.open_dir("fd") else { continue };
            for entry in descriptors.entries().into_iter().flatten().flatten() {
                if let Ok(file) = rustix::fs::statat(&descriptors, entry.file_name(), AtFlags::empty())
                    && file.st_nlink == 0
                    && FileType::from_raw_mode(file.st_mode).is_file()
                {
                    files.insert((file.st_dev, file.st_ino), file.st_blocks as u64 * 512);
                }
            }
        }
        files.values().sum()
    }
}

/// Ends commands and takes them off the list, from the largest down, until the others are within `limit` together.
fn end_largest(
    measured: &mut Vec<(&Arc<RunningCommand>, Amounts)>,
    amount: fn(&Amounts) -> u64,
    limit: u64,
    why: &str,
) {
    measured.sort_by_key(|(_, used)| amount(used));
    while measured.iter().map(|(_, used)| amount(used)).sum::<u64>() > limit
        && let Some((largest, _)) = measured.pop()
    {
        largest.end(why.into());
    }
}

impl RunningCommand {
    /// Kills the sandbox's first process, at which the kernel kills all the others and lets no more start.
    pub fn end(&self, why: String) {
        let _ = self.ended.set(why);
        #[cfg(target_os = "linux")]
        if let Ok(first) = self.proc.open("1") {
            let _ = rustix::process::pidfd_send_signal(first, rustix::process::Signal::KILL);
        }
    }

    pub fn why_ended(&self) -> Option<&String> {
        self.ended.get()
    }

    fn measure(&self) -> Amounts {
        let sockets = self.proc.read_to_string("1/net/sockstat").ok().and_then(|text| field(&text, "sockets: used"));
        let mut used = Amounts { processes: 0, memory: sockets.unwrap_or(0) * BYTES_PER_SOCKET };
        for process in numbered_folders(&self.proc) {
            let status = status_of(&process);
            used.processes += field(&status, "Threads:").unwrap_or(0);
            // A process whose first thread has exited shows its memory only through the others.
            let of_other_thread = || {
                let threads = process.open_dir("task").ok()?;
                numbered_folders(&threads).find_map(|thread| memory_in(&status_of(&thread)))
            };
            used.memory += memory_in(&status).or_else(of_other_thread).unwrap_or(0);
            // Counting on would only give a fork bomb more time.
            if used.processes > 2 * self.limits.processes {
                break;
            }
        }
        used
    }
}

/// The folders of the processes or threads in a folder of `/proc`, but for the sandbox's first process, which is wfx's.
fn numbered_folders(folder: &Dir) -> impl Iterator<Item = Dir> {
    let is_command = |name: &str| name.parse().is_ok_and(|number: u32| number > 1);
    let entries = folder.entries().into_iter().flatten().flatten();
    entries.filter(move |entry| entry.file_name().to_str().is_some_and(is_command)).flat_map(|entry| entry.open_dir())
}

/// It holds the process's name, which need not be UTF-8.
fn status_of(process: &Dir) -> String {
    String::from_utf8_lossy(&process.read("status").unwrap_or_default()).into_owned()
}

fn memory_in(status: &str) -> Option<u64> {
    MEMORY_FIELDS.iter().map(|name| Some(field(status, name)? << 10)).sum()
}

fn field(text: &str, name: &str) -> Option<u64> {
    text.lines().find_map(|line| line.strip_prefix(name))?.split_whitespace().next()?.parse().ok()
}
