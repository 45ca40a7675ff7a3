//! The runtime's native code, in the cache and in a package.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};
use std::path::Path;

use crate::support::{Project, Running};

/// One test, because each compilation takes seconds.
#[test]
fn cached_code_is_compiled_again_when_it_is_damaged_and_only_then() {
    let project = Project::new();
    project.write("flow.js", "return 6 * 7");
    let cache = project.home().join("cache");
    let run = || {
        let mut command = project.command(&["exec", "flow.js", "--json", "--agent", super::ECHO]);
        let output = Running::of(command.env("XDG_CACHE_HOME", &cache)).finish();
        assert_eq!(output.exits(0).json()["result"], 42);
    };
    run();
    let mut files = fs::read_dir(cache.join("wfx")).unwrap().map(|entry| entry.unwrap().path());
    let code = files.find(|path| path.extension().is_some_and(|extension| extension == "cwasm")).unwrap();
    let compiled = code.metadata().unwrap();

    // This moves the file's change time and leaves its content alone.
    fs::set_permissions(&code, Permissions::from_mode(0o600)).unwrap();
    run();
    assert_eq!(code.metadata().unwrap().ino(), compiled.ino());

    let file = File::options().write(true).open(&code).unwrap();
    file.write_all_at(&vec![0xCC; 2 << 20], 8192).unwrap();
    file.set_modified(compiled.modified().unwrap()).unwrap();
    assert_eq!(file.metadata().unwrap().len(), compiled.len());
    run();
    assert_ne!(code.metadata().unwrap().ino(), compiled.ino());
}

#[test]
fn packaged_code_is_used_only_while_it_is_whole_and_as_guarded_as_the_binary() {
    let project = Project::new();
    project.write("flow.js", "return 6 * 7");
    let folder = tempfile::tempdir_in(env!("CARGO_TARGET_TMPDIR")).unwrap();
    let (binary, packaged) = (folder.path().join("wfx"), folder.path().join("wfx.runtime"));
    fs::hard_link(env!("CARGO_BIN_EXE_wfx"), &binary).unwrap();
    let set_mode = |path: &Path, mode| fs::set_permissions(path, Permissions::from_mode(mode)).unwrap();
    set_mode(folder.path(), 0o755);
    let command = |args: &[&str]| {
        let mut command = super::beside_wfx(&project, binary.to_str().unwrap());
        command.args(args);
        command
    };
    Running::of(&mut command(&["precompile"])).finish().exits(0).says("wfx.runtime");

    // The cache takes the very bytes of the package, which are for no particular processor.
    let cache = project.home().join("cache");
    let mut exec = command(&["exec", "flow.js", "--json", "--agent", super::ECHO]);
    assert_eq!(Running::of(exec.env("XDG_CACHE_HOME", &cache)).finish().exits(0).json()["result"], 42);
    let cached = fs::read_dir(cache.join("wfx")).unwrap().map(|entry| fs::read(entry.unwrap().path()).unwrap());
    let whole = fs::read(&packaged).unwrap();
    assert!(whole.ends_with(&cached.max_by_key(Vec::len).unwrap()));

    let doctor = |text| Running::of(&mut command(&["doctor"])).finish().says(text);
    doctor("the package's code is used");
    for (path, open, closed) in [(folder.path(), 0o1777, 0o755), (&packaged, 0o646, 0o644)] {
        set_mode(path, open);
        doctor("can be written by someone who cannot write the binary");
        set_mode(path, closed);
    }
    for (at, problem) in [(0, "was made for another version"), (whole.len() / 2, "is damaged")] {
        let mut changed = whole.clone();
        changed[at] ^= 1;
        fs::write(&packaged, changed).unwrap();
        doctor(problem);
    }
}
