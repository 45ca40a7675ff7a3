//! The cache of the runtime's native code.

use std::fs::{self, File, Permissions};
use std::os::unix::fs::{FileExt, MetadataExt, PermissionsExt};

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
