//! Seeded random changes, which are undone, applied as patches, and killed halfway.

use std::collections::BTreeMap;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::{Path, PathBuf};
use std::process::Command;
use std::time::Duration;

use fastrand::Rng;

use super::changes::{SHELL, on_latest, paths, run_calls, undo};
use super::{commit, git};
use crate::support::{Project, Running, wait_for};

/// In the form of `printf`. Some lie inside others, so files and folders take each other's places.
const NAMES: [&str; 11] =
    ["a", "b", "d", "d/a", "d/e/f", "with space", r"\042quoted", r"line\nbreak", r"\377\376", "é", ":(top)*"];
const CONTENTS: [&str; 7] =
    ["", r"1\n2\n3\n", r"1\r\n2\r\n", "no line end", r"\000\001\377", r"lone\rreturn\n", r"caf\351\n"];

/// Each file's bytes, with `l` for a link, `x` for an executable, or `f`.
type Files = BTreeMap<PathBuf, (char, Vec<u8>)>;

fn files_in(root: &Path) -> Files {
    let mut files = Files::new();
    let mut folders = vec![root.to_owned()];
    while let Some(folder) = folders.pop() {
        for path in fs::read_dir(folder).unwrap().map(|entry| entry.unwrap().path()) {
            let name = path.strip_prefix(root).unwrap().to_owned();
            let found = path.symlink_metadata().unwrap();
            if [".git", ".claude", "flow.js"].iter().any(|own| name == Path::new(own)) {
                continue;
            }
            if found.is_dir() {
                folders.push(path);
            } else if found.is_symlink() {
                files.insert(name, ('l', fs::read_link(path).unwrap().into_os_string().into_encoded_bytes()));
            } else {
                let kind = if found.permissions().mode() & 0o100 == 0 { 'f' } else { 'x' };
                files.insert(name, (kind, fs::read(path).unwrap()));
            }
        }
    }
    files
}

/// A shell script of random edits. One that does not fit the files as they are just fails.
fn random_script(rng: &mut Rng, edits: usize) -> String {
    let mut script = String::from("exec 2>/dev/null\n");
    for _ in 0..edits {
        let [name, other] = [(); 2].map(|()| format!("\"./$(printf '{}')\"", rng.choice(NAMES).unwrap()));
        let content = rng.choice(CONTENTS).unwrap();
        let make_room = format!("rm -rf {name}; mkdir -p \"$(dirname {name})\" &&");
        script += &match rng.u8(..8) {
            0 | 1 => format!("{make_room} printf '{content}' > {name}\n"),
            2 | 3 => format!("[ -L {name} ] || printf '{content}' >> {name}\n"),
            4 => format!("[ -L {name} ] || [ -d {name} ] || chmod {}x {name}\n", rng.choice(['+', '-']).unwrap()),
            5 => format!("{make_room} ln -s missing{} {name}\n", rng.u8(..2)),
            6 => format!("mv {name} {other}\n"),
            _ => format!("rm -rf {name}\n"),
        };
    }
    script + "true"
}

fn shell(project: &Project, script: &str) {
    assert!(Command::new("sh").args(["-c", script]).current_dir(project.dir()).status().unwrap().success());
}

#[test]
fn undoing_every_call_gives_back_the_first_bytes_and_a_conflict_changes_nothing() {
    let seeds = std::env::var("WFX_SEEDS").map_or(20, |seeds| seeds.parse().unwrap());
    for seed in 0..seeds {
        let mut rng = Rng::with_seed(seed);
        let project = Project::new();
        shell(&project, &random_script(&mut rng, 15));
        if seed % 3 != 0 {
            commit(&project);
            shell(&project, &random_script(&mut rng, 3));
        }
        let first = files_in(&project.dir());
        let mut scripts: Vec<_> = (0..4).map(|_| random_script(&mut rng, 4)).collect();
        scripts.push("echo theirs > contested".into());
        run_calls(&project, &scripts.iter().map(String::as_str).collect::<Vec<_>>());
        let last = files_in(&project.dir());

        project.write("contested", "mine\n");
        let contested = files_in(&project.dir());
        let refused = on_latest(&project, "undo", &["--json"]).exits(1).json();
        assert_eq!(paths(&refused["conflicts"]), ["contested"], "seed {seed}");
        assert_eq!(files_in(&project.dir()), contested, "seed {seed}");

        project.write("contested", "theirs\n");
        undo(&project, &[]);
        assert_eq!(files_in(&project.dir()), first, "seed {seed}");

        let patch = fs::File::create(project.dir().join("../patch")).unwrap();
        Running::of(project.command(&["changes"]).stdout(patch)).finish().exits(0);
        git(&project, "apply ../patch");
        assert_eq!(files_in(&project.dir()), last, "seed {seed}");
    }
}

/// Kills `wfx COMMAND latest` at a random point after it has begun to change files. Returns whether it was unfinished.
fn kill_while_writing(project: &Project, command: &str, rng: &mut Rng) -> bool {
    let folder = project.dir().join(".claude/workflow-runs/.changes/unfinished");
    let is_unfinished = || {
        let mut entries = fs::read_dir(&folder).into_iter().flatten().flatten();
        entries.any(|entry| !entry.file_name().to_string_lossy().starts_with('.'))
    };
    let mut running = project.spawn(&[command, "latest"]);
    let child = running.0.as_mut().unwrap();
    wait_for("the files to change", || is_unfinished() || child.try_wait().unwrap().is_some());
    std::thread::sleep(Duration::from_micros(rng.u64(..20_000)));
    drop(running);
    is_unfinished()
}

#[test]
fn a_kill_during_apply_or_undo_loses_nothing_and_the_next_command_goes_on() {
    let mut rng = Rng::with_seed(1);
    let project = Project::new();
    shell(&project, &random_script(&mut rng, 30));
    commit(&project);
    shell(
        &project,
        "echo staged > tracked.txt; git add tracked.txt; echo unstaged >> tracked.txt; echo mine > untracked",
    );
    let first = files_in(&project.dir());
    let many =
        "rm untracked; echo x > tracked.txt; for n in $(seq 100); do mkdir m$n; echo $n > m$n/file; done; echo ok";
    let prompt = serde_json::json!(format!("{}\n{many}", random_script(&mut rng, 30)));
    project.exec(&format!("await agent({prompt}, {{worktree: 'w'}})"), SHELL, &[]).exits(0);
    on_latest(&project, "apply", &[]).exits(0);
    let last = files_in(&project.dir());
    assert!(last.len() > 100);

    project.write("../idle.js", "return 1");
    let mut cut_short = 0;
    for round in 0..10 {
        for (command, before, after) in [("undo", &last, &first), ("apply", &first, &last)] {
            let was_unfinished = kill_while_writing(&project, command, &mut rng);
            cut_short += usize::from(was_unfinished);
            // Every other time a resume or a new run comes next, whose calls must see no half of an operation.
            if was_unfinished && round % 2 == 0 {
                let next = if command == "undo" { ["resume", "latest"] } else { ["exec", "../idle.js"] };
                project.wfx(&[&next[..], &["--agent", SHELL, "--keep-stale"]].concat()).exits(0);
                assert_eq!(files_in(&project.dir()), *before, "{command} in round {round}");
                fs::remove_dir_all(project.runs().pop().unwrap()).unwrap();
            }
            on_latest(&project, command, &[]).exits(0);
            assert_eq!(files_in(&project.dir()), *after, "{command} in round {round}");
        }
    }
    assert!(cut_short > 0);
    assert_eq!(git(&project, "show :tracked.txt"), "staged\n");
}

#[test]
fn a_kill_at_any_point_of_checkouts_and_merges_loses_nothing() {
    let script = "await pipeline(['a', 'b', 'c'],
        (name) => agent(`echo ${name} > ${name}; cat tracked.txt`, {worktree: name, retrySafe: true}),
        (_, worktree) => tool('Merge', {worktree}))";
    let mut rng = Rng::with_seed(2);
    for _ in 0..8 {
        let project = Project::new();
        commit(&project);
        project.write("tracked.txt", "mine\n").write("flow.js", script);
        let running = project.spawn(&["exec", "flow.js", "--agent", SHELL, "--allow", "write"]);
        wait_for("the first call to start", || !project.records("started").is_empty());
        std::thread::sleep(Duration::from_micros(rng.u64(..400_000)));
        running.signal("KILL").finish();
        project.resume(&[]).exits(0);
        assert_eq!(git(&project, "status --short"), " M tracked.txt\n?? a\n?? b\n?? c\n");
        assert_eq!(["a", "b", "c", "tracked.txt"].map(|name| project.read(name)).concat(), "a\nb\nc\nmine\n");
    }
}
