//! Damaged runs and hostile bundles get a clear error, and nothing is changed or dispatched.

use std::io::Write;

use flate2::Compression;
use flate2::write::GzEncoder;
use tar::EntryType;

use super::*;

/// Damages an unfinished run with a large answer, and tries every command that could act on it.
fn assert_refused(damage: impl Fn(&Project, &Path), complaint: &str, audit_exit: i32) {
    let project = project("big) p=$(head -c 70000 /dev/zero | tr '\\0' x) ;;");
    let script = "await agent('big'); await agent('go?', { agentType: 'human' }); return agent('last')";
    let run = project.exec(script, AGENT, &[]).exits(4).json();
    damage(&project, &latest(&project));
    let before = files(&project.dir());
    for command in [
        &["resume", id(&run)][..],
        &["resume", id(&run), "--script", "flow.js", "--redo", "0"],
        &["answer", id(&run), "1", "yes"],
        &["export", id(&run), "-o", "run.wfx"],
    ] {
        project.wfx(command).exits(2).says(complaint);
    }
    project.wfx(&["replay", id(&run)]).exits(audit_exit).says(complaint);
    project.wfx(&["prune", "--keep", "0"]).exits(0);
    assert!(files(&project.dir()) == before);
}

fn rewrite(from: &str, to: &str) -> impl Fn(&Project, &Path) {
    move |project, run| _ = project.write(run.join(JOURNAL), project.read(run.join(JOURNAL)).replacen(from, to, 1))
}

fn blob(run: &Path) -> PathBuf {
    run.join("outputs").join(files(&run.join("outputs")).pop_first().unwrap().0)
}

#[test]
fn a_damaged_journal_is_reported_with_its_line() {
    assert_refused(rewrite(r#"{"type":"issued""#, "\0\0\0"), "line 4: not a wfx record", 5);
    assert_refused(rewrite(r#""prompt":"big""#, r#""prompt":"bag""#), "line 5: it does not follow", 5);
    assert_refused(rewrite("\n", "\r\n"), "CRLF", 5);
    assert_refused(|project, run| _ = project.write(run.join(JOURNAL), ""), "empty", 5);
}

#[test]
fn a_missing_or_changed_blob_is_named() {
    assert_refused(|_, run| fs::remove_file(blob(run)).unwrap(), "is missing", 5);
    assert_refused(|project, run| _ = project.write(blob(run), "\"x\""), "does not have that hash", 5);
}

#[test]
fn an_edit_to_the_runs_own_script_is_pointed_to_the_flag() {
    assert_refused(|project, run| _ = project.write(run.join("script.js"), "return 1"), "--script", 5);
}

#[test]
fn a_newer_format_asks_for_an_upgrade() {
    assert_refused(rewrite(r#""format":2"#, r#""format":3"#), "upgrade wfx", 2);
}

/// Adds an entry with any name and claimed size, which the library's own checks would refuse.
fn add(tar: &mut Vec<u8>, name: &str, kind: EntryType, size: u64, content: &[u8]) {
    let mut header = tar::Header::new_ustar();
    header.as_old_mut().name[..name.len()].copy_from_slice(name.as_bytes());
    header.set_entry_type(kind);
    header.set_size(size);
    header.set_cksum();
    tar.extend(header.as_bytes().iter().chain(content));
    tar.resize(tar.len().next_multiple_of(512), 0);
}

fn gzip(bytes: &[u8]) -> Vec<u8> {
    let mut encoder = GzEncoder::new(Vec::new(), Compression::fast());
    encoder.write_all(bytes).unwrap();
    encoder.finish().unwrap()
}

#[test]
fn a_hostile_bundle_fails_the_audit_and_is_never_unpacked() {
    let project = Project::new();
    project.exec("return agent('a')", "simulate", &[]).exits(0);
    let mut sound = Vec::new();
    for name in [JOURNAL, "script.js"] {
        let content = project.read(latest(&project).join(name));
        add(&mut sound, name, EntryType::Regular, content.len() as u64, content.as_bytes());
    }
    project.write("run.wfx", gzip(&sound)).wfx(&["replay", "run.wfx"]).exits(0);

    let with = |name: &str, kind, size| {
        let mut tar = sound.clone();
        add(&mut tar, name, kind, size, b"x");
        gzip(&tar)
    };
    let whole = gzip(&sound);
    for (bundle, complaint) in [
        (with("../home/escaped", EntryType::Regular, 1), "does not belong"),
        (with(text(&project.home().join("escaped")), EntryType::Regular, 1), "does not belong"),
        (with("outputs/../../escaped", EntryType::Regular, 1), "does not belong"),
        (with("state.json", EntryType::Symlink, 1), "not a plain file"),
        (with("././@LongLink", EntryType::GNULongName, 1 << 32), "not a plain file"),
        (with("script.js", EntryType::Regular, 1), "twice"),
        (with("state.json", EntryType::Regular, 1 << 40), "1 GiB"),
        (with("runtime.wasm.gz", EntryType::Regular, 1), "not the runtime"),
        (with(&format!("outputs/{}", "0".repeat(64)), EntryType::Regular, 1), "does not have that hash"),
        (whole[..whole.len() - 4].to_vec(), "the bundle"),
        (gzip(&[]), "has no journal.jsonl"),
        (b"plain text".to_vec(), "the bundle"),
    ] {
        project.write("run.wfx", bundle);
        let before = (files(&project.dir()), files(&project.home()));
        project.wfx(&["replay", "run.wfx"]).exits(5).says(complaint);
        assert!((files(&project.dir()), files(&project.home())) == before);
    }
}
