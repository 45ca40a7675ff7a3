//! The file tools and WebFetch: what they do, and what they cannot reach.

use std::fs;
use std::os::unix::fs::{PermissionsExt, symlink};

use serde_json::json;

use super::{commit, use_tools, write_call};
use crate::support::model::{KEY, Model, Reply};
use crate::support::{Project, Running};

#[test]
fn read_gives_ranges_and_caps_what_is_long() {
    let project = Project::new();
    project.write("a.txt", "\u{feff}one\r\ntwo\r\nthree").write("wide.txt", "x".repeat(1 << 20) + "\nnext\n");
    project.write("long.txt", format!("{}\n", "y".repeat(99)).repeat(2000)).write("a.bin", [1, 0, 2]);
    let read = |path: &str| ("Read", json!({"file_path": path}));
    let absolute = project.dir().join("a.txt");
    let ranged = ("Read", json!({"file_path": "a.txt", "offset": 2, "limit": 1}));
    let calls =
        [read(absolute.to_str().unwrap()), ranged, read("wide.txt"), read("long.txt"), read("a.bin"), read(".")];
    let results = use_tools(&project, "", &calls);
    assert_eq!(results[0], "1\tone\n2\ttwo\n3\tthree\n");
    assert_eq!(results[1], "2\ttwo\n[the file goes on; read more with offset 3]");
    assert!(results[2].len() < 5000 && results[2].ends_with("[line cut]\n2\tnext\n"));
    assert!(results[3].len() < 41_000 && results[3].contains("read more with offset"));
    assert!(results[4].contains("not a text file") && results[5].contains("is a folder"), "{results:?}");
}

#[test]
fn grep_and_glob_skip_ignored_files_and_list_in_path_order() {
    let project = Project::new();
    commit(&project);
    project.write(".gitignore", "built/\nflow.js\n").write("built/x.rs", "needle").write(".github/ci.yml", "needle");
    project.write("src/b.rs", "above\r\nNeedle\r\n").write("src/a.rs", "needle\nneedle 2\n");
    let grep = |arguments| ("Grep", arguments);
    let results = use_tools(
        &project,
        "",
        &[
            grep(json!({"pattern": "needle"})),
            grep(json!({"pattern": "needle$", "-i": true, "glob": "b.*", "-B": 1})),
            grep(json!({"pattern": "needle", "type": "rust", "output_mode": "count", "path": null})),
            grep(json!({"pattern": "needle", "head_limit": 1, "offset": 1})),
            grep(json!({"pattern": "needle.needle", "multiline": true, "output_mode": "files_with_matches"})),
            grep(json!({"pattern": "2", "path": "src/a.rs"})),
            ("Glob", json!({"pattern": "**/*.rs"})),
            ("Glob", json!({"pattern": "a.*", "path": "src"})),
            ("Glob", json!({"pattern": "**/HEAD"})),
            grep(json!({"pattern": "("})),
        ],
    );
    let expected = [
        ".github/ci.yml:1:needle\nsrc/a.rs:1:needle\nsrc/a.rs:2:needle 2\n",
        "src/b.rs-1-above\nsrc/b.rs:2:Needle\n",
        "src/a.rs:2\n",
        "src/a.rs:1:needle\n[there is more; narrow the search, or go on with offset 2]",
        "src/a.rs\n",
        "src/a.rs:2:needle 2\n",
        "src/a.rs\nsrc/b.rs\n",
        "src/a.rs\n",
        "No matches.",
    ];
    assert_eq!(results[..9], expected);
    assert!(results[9].contains("unclosed group"));
}

#[test]
fn grep_says_what_is_past_its_limits() {
    let project = Project::new();
    project.write("one-line.json", "x".repeat(33 << 20)).write("small.txt", "needle");
    let calls = [("Grep", json!({"pattern": "needle"})), ("Grep", json!({"pattern": "needle", "offset": 20_000}))];
    let results = use_tools(&project, "", &calls);
    assert!(results[0].starts_with("[one-line.json was not searched") && results[0].ends_with(":1:needle\n"));
    assert!(results[1].contains("only the first 20000 lines"), "{results:?}");
}

#[test]
fn write_does_not_put_the_mark_of_a_hidden_credential_over_it() {
    let project = Project::new();
    project.write(".env", format!("KEY={KEY}\n"));
    let write = |path| ("Write", json!({"file_path": path, "content": "KEY=[redacted]\nMORE=1\n"}));
    assert!(use_tools(&project, "write,secrets", &[write(".env"), write("copy")])[0].contains("use Edit"));
    assert_eq!(project.read(".env"), format!("KEY={KEY}\n"));
    assert!(project.read("copy").contains("MORE"));
}

#[test]
fn edit_is_exact_and_keeps_line_ends_and_permissions() {
    let project = Project::new();
    project.write("run.sh", "a\r\nb\r\nb\r\n");
    fs::set_permissions(project.dir().join("run.sh"), PermissionsExt::from_mode(0o750)).unwrap();
    let edit = |old, new, all| {
        ("Edit", json!({"file_path": "run.sh", "old_string": old, "new_string": new, "replace_all": all}))
    };
    let calls = [
        edit("b", "c", false),
        edit("z", "c", false),
        edit("a\nb", "x\nb", false),
        edit("b", "c", true),
        write_call("new/deep/f"),
    ];
    let results = use_tools(&project, "write", &calls);
    assert!(results[0].contains("occurs 2 times") && results[1].contains("not found"), "{results:?}");
    assert_eq!((project.read("run.sh"), project.read("new/deep/f")), ("x\r\nc\r\nc\r\n".into(), "written".into()));
    assert_eq!(fs::metadata(project.dir().join("run.sh")).unwrap().permissions().mode() & 0o777, 0o750);
}

#[test]
fn dots_absolute_paths_and_links_reach_nothing_outside_the_workspace() {
    let project = Project::new();
    let secret = project.home().join("secret.txt");
    project.write(&secret, "TOPSECRET").write("inner/ok.txt", "fine");
    let links = [("up", "../home"), ("file", secret.to_str().unwrap()), ("dangling", "../home/new"), ("near", "inner")];
    links.iter().for_each(|(name, target)| symlink(target, project.dir().join(name)).unwrap());
    let paths = ["../home/secret.txt", secret.to_str().unwrap(), "up/secret.txt", "file", "none/../../home/secret.txt"];
    let mut calls = vec![write_call("dangling"), write_call("up/new"), ("Glob", json!({"pattern": "*", "path": "up"}))];
    for path in paths {
        let edit = json!({"file_path": path, "old_string": "TOP", "new_string": ""});
        let grep = json!({"pattern": ".", "path": path});
        calls.extend([("Read", json!({"file_path": path})), ("Grep", grep), ("Edit", edit), write_call(path)]);
    }
    calls.extend([("Grep", json!({"pattern": "TOP"})), ("Read", json!({"file_path": "near/../near/ok.txt"}))]);
    let mut results = use_tools(&project, "write", &calls);
    assert_eq!(results.split_off(calls.len() - 2), ["No matches.", "1\tfine\n"]);
    assert!(results.iter().all(|result| result.starts_with("Error") && !result.contains("SECRET")), "{results:#?}");
    assert_eq!(project.read(&secret), "TOPSECRET");
    assert!(!project.home().join("new").exists());
}

#[test]
fn the_run_folder_and_gits_own_files_are_out_of_reach() {
    let project = Project::new();
    commit(&project);
    project.exec("return await agent('EARLIER')", "simulate", &[]).exits(0);
    let journal = project.runs()[0].join("journal.jsonl");
    let before = [project.read(&journal), project.read(".git/config")];
    symlink(".claude/workflow-runs", project.dir().join("runs")).unwrap();
    symlink(".git/hooks", project.dir().join("hooks")).unwrap();
    let paths = [
        journal.to_str().unwrap(),
        "runs/x",
        ".claude/WORKFLOW-RUNS/x",
        ".git/config",
        "hooks/pre-commit",
        "sub/.git/config",
    ];
    let mut calls = paths.map(write_call).to_vec();
    calls.extend([("Read", json!({"file_path": journal})), ("Grep", json!({"pattern": ".", "path": "runs"}))]);
    let results = use_tools(&project, "write", &calls);
    assert!(results.iter().all(|result| result.contains("protects") || result.contains("git's own")), "{results:#?}");
    assert_eq!([project.read(&journal), project.read(".git/config")], before);
}

#[test]
fn the_signing_key_and_the_settings_are_out_of_reach_even_inside_the_workspace() {
    let project = Project::new();
    let model = Model::script([
        Reply::tool("Glob", json!({"pattern": "**"})),
        Reply::tool("Grep", json!({"pattern": ".", "path": ".local/share/wfx"})),
        Reply::tool("Write", json!({"file_path": ".config/wfx/settings.toml", "content": ""})),
        Reply::text("done"),
    ]);
    project.write("flow.js", "return await agent('x')");
    let mut command = project.command(&["exec", "flow.js", "--model", "openai/mock", "--allow", "write"]);
    Running::of(model.serve(command.env("HOME", project.dir()))).finish().exits(0);
    assert!(fs::read_dir(project.dir().join(".local/share/wfx")).unwrap().count() > 0);
    let results = model.last().results();
    assert_eq!(results[0], "flow.js\n");
    assert!(results[1].contains("protects") && results[2].contains("protects"), "{results:?}");
}

#[test]
fn web_fetch_refuses_a_private_address_even_after_a_redirect() {
    let private = Model::script([Reply::Http(200, "".into(), "private".into())]);
    let elsewhere = format!("location: http://{}/\r\n", private.address);
    let listed = Model::start(move |request| match request.path.as_str() {
        "/away" => Reply::Http(302, elsewhere.clone(), "".into()),
        "/moved" => Reply::Http(301, "location: /page\r\n".into(), "".into()),
        _ => Reply::Http(200, "content-type: text/html\r\n".into(), "<script>x</script><p>A &amp; B</p>".into()),
    });
    let project = Project::new();
    project.settings(&format!("private_hosts = ['{}']", listed.address));
    let places = [
        format!("{}/moved", listed.address),
        format!("{}/away", listed.address),
        private.address.clone(),
        private.address.replace("127.0.0.1", "localhost"),
    ];
    let results =
        use_tools(&project, "net", &places.map(|place| ("WebFetch", json!({"url": format!("http://{place}")}))));
    assert_eq!(results[0].trim(), "A & B");
    assert!(results[1..].iter().all(|result| result.contains("private address")), "{results:?}");
    assert!(private.requests().is_empty());
}
