//! Edit and Write keep what they were not asked to change, and redaction changes nothing that is run or written.

use std::fs;
use std::os::unix::fs::MetadataExt;

use serde_json::{Value, json};

use super::{COUNT, Rig, result, use_tools};
use crate::support::model::{KEY, Model, Reply};
use crate::support::{Output, Project, Running, wait_for};

type Call = (&'static str, Value);

fn read(path: &str) -> Call {
    ("Read", json!({"file_path": path}))
}

fn write(path: &str, content: &str) -> Call {
    ("Write", json!({"file_path": path, "content": content}))
}

fn edit(path: &str, old: &str, new: &str) -> Call {
    ("Edit", json!({"file_path": path, "old_string": old, "new_string": new}))
}

fn reply((name, arguments): Call) -> Reply {
    Reply::tool(name, arguments)
}

#[test]
fn write_does_not_undo_a_change_that_the_agent_has_not_seen() {
    let project = Project::new();
    let path = project.dir().join("a");
    let model = Model::start(move |request| match request.number {
        1 => {
            fs::write(&path, "one\nTWO\n").unwrap();
            reply(edit("a", "one", "1"))
        }
        0 | 3 => reply(read("a")),
        2 => reply(write("a", "1\ntwo\nthree\n")),
        4 => reply(write("a", "1\nTWO\nthree\n")),
        _ => Reply::text("done"),
    });
    let rig = Rig { project, model };
    rig.project.write("a", "one\ntwo\n");
    rig.exec("return await agent('x')", &["--allow", "write"]).exits(0);
    assert!(rig.model.last().results()[2].contains("read it again"));
    assert_eq!(rig.project.read("a"), "1\nTWO\nthree\n");
}

#[test]
fn write_replaces_only_a_file_that_was_read_whole() {
    let project = Project::new();
    project.write("a", "1\n2\n3\n").write("wide", "x".repeat(5000));
    let page = |offset: Value| ("Read", json!({"file_path": "a", "offset": offset, "limit": 2.0}));
    let calls = [
        write("a", "new"),
        page(json!(1)),
        write("a", "new"),
        page(json!("3")),
        write("a", "new"),
        write("a", "newer"),
        read("wide"),
        write("wide", "x"),
        page(json!("two")),
    ];
    let results = use_tools(&project, "write", &calls);
    assert!(results[0].contains("read it first") && results[2].contains("line 3") && results[7].contains("line 1"));
    assert_eq!(results[3], "3\t3\n");
    assert!(results[8].contains("`offset`") && results[8].contains("expected a whole number"), "{}", results[8]);
    assert_eq!((project.read("a"), project.read("wide").len()), ("newer".into(), 5000));
}

#[test]
fn line_ends_marks_and_other_encodings_stay() {
    let cases: [(&[u8], Call, &[u8]); 14] = [
        (b"a\rb\r", edit("f", "b", "b\nc"), b"a\rb\rc\r"),
        (b"a\r\nb\r\n", write("f", "a\nc\nd\n"), b"a\r\nc\r\nd\r\n"),
        (b"\xef\xbb\xbfa\n", write("f", "b\n"), b"\xef\xbb\xbfb\n"),
        (b"a\nb\r\nc\n", write("f", "a\nB\nc\nd\n"), b"a\nB\r\nc\nd\n"),
        (b"x=1\r\ny=2\r\nz=3\n", edit("f", "x=1\ny=2", "x=4\ny=5"), b"x=4\r\ny=5\r\nz=3\n"),
        (b"x=1\r\ny=2\r\nz=3\n", edit("f", "y=2\nz=3", "y=2\nw=0\nz=3"), b"x=1\r\ny=2\r\nw=0\r\nz=3\n"),
        (b"caf\xe9 = 1\n", edit("f", "= 1", "= 2"), b"caf\xe9 = 2\n"),
        (b"caf\xe9 = 1\n", write("f", "# new\ncaf\u{fffd} = 2\n"), b"# new\ncaf\xe9 = 2\n"),
        (b"caf\xe9 = 1\n", edit("f", "1", "\u{e8}"), b"caf\xe9 = 1\n"),
        (b"M\xfcller\nM\xe4rz\n", edit("f", "M\u{fffd}ller\nM\u{fffd}rz", "M\u{fffd}rz"), b"M\xfcller\nM\xe4rz\n"),
        (b"M\xfcller\nM\xe4rz\n", edit("f", "M\u{fffd}ller\n", ""), b"M\xe4rz\n"),
        (b"a=\xe4\no=\xf6\n", write("f", "o=\u{fffd}\na=\u{fffd}\n"), b"a=\xe4\no=\xf6\n"),
        (b"# \x83A\n", edit("f", "A", "B"), b"# \x83A\n"),
        (b"caf\xe9\n", write("f", "caf\u{fffd}\ncaf\u{fffd}\n"), b"caf\xe9\n"),
    ];
    for (before, call, after) in cases {
        let project = Project::new();
        project.write("f", before);
        let results = use_tools(&project, "write", &[read("f"), call]);
        assert_eq!(fs::read(project.dir().join("f")).unwrap(), after, "{results:?}");
        assert_eq!(results[1].contains("not UTF-8"), before == after, "{results:?}");
    }
}

#[test]
fn a_script_that_rewrites_a_file_keeps_its_byte_order_mark() {
    let project = Project::new();
    project.write("f", "\u{feff}a\r\n");
    let script = "await tool('Write', {file_path: 'f', content: (await tool('Read', {file_path: 'f'})) + 'b'})";
    project.exec(script, "none", &["--allow", "write"]).exits(0);
    assert_eq!(project.read("f"), "\u{feff}a\r\nb");
}

#[test]
fn edit_refuses_utf_16_and_matches_that_overlap() {
    let project = Project::new();
    project.write("wide", b"a\0=\x001\0").write("braces", "}\n}\n}\n");
    let results = use_tools(&project, "write", &[edit("wide", "1", "10"), edit("braces", "}\n}\n", "")]);
    assert!(results[0].contains("not a text file") && results[1].contains("overlap"), "{results:?}");
}

#[test]
fn a_credential_is_hidden_after_a_colour_and_across_a_cut_and_is_not_written_over() {
    let rig =
        Rig::new([reply(read("log")), reply(read("a")), reply(write("a", "pw=[redacted]\n")), Reply::text("done")]);
    rig.project.write("log", format!("\x1b[32ms3cr3t-pw-99\x1b[0m\n{} {KEY}", "x".repeat(3980)));
    rig.project.write("a", "# [redacted]\npw=s3cr3t-pw-99\n");
    exec_with(&rig, "return await agent('x')", &[("DB_PASSWORD", "s3cr3t-pw-99")]).exits(0);
    assert!(!rig.model.last().has("s3cr3t") && !rig.model.last().has("sk-made"));
    assert!(rig.project.read("a").contains("s3cr3t-pw-99"));
}

#[test]
fn an_edit_keeps_the_owner_and_the_hard_links() {
    let project = Project::new();
    project.write("linked", "old text").write("owned", "old");
    let path = |name| project.dir().join(name);
    fs::hard_link(path("linked"), path("twin")).unwrap();
    // Only root can give a file away. For anyone else the owner stays the same without any care.
    let _ = std::os::unix::fs::chown(path("owned"), Some(1234), Some(1234));
    let owner = || fs::metadata(path("owned")).map(|it| (it.uid(), it.gid())).unwrap();
    let before = owner();
    use_tools(&project, "write", &[edit("linked", "old text", "new"), edit("owned", "old", "new")]);
    assert_eq!((project.read("twin"), project.read("owned"), owner()), ("new".into(), "new".into(), before));
}

#[cfg(target_os = "linux")]
#[test]
fn a_kill_while_an_edit_is_written_leaves_the_old_file_and_nothing_else() {
    let rig = Rig::of(Model::start(|request| {
        reply(edit("big/f", &format!("<{}>", request.number), &format!("<{}>", request.number + 1)))
    }));
    rig.project.write("big/f", "x".repeat(15 << 20) + "<0>");
    let running = rig.start("return await agent('x')", &["--allow", "write"]);
    let open_files = format!("/proc/{}/fd", running.0.as_ref().unwrap().id());
    let is_filling_draft = |file: &fs::DirEntry| {
        let is_draft = fs::read_link(file.path())
            .is_ok_and(|it| it.parent().is_some_and(|it| it.ends_with("big")) && !it.ends_with("f"));
        is_draft && fs::metadata(file.path()).is_ok_and(|it| it.len() < 8 << 20)
    };
    let pid = rustix::process::Pid::from_child(running.0.as_ref().unwrap());
    wait_for("a draft", || {
        (0..2000).any(|_| fs::read_dir(&open_files).unwrap().flatten().any(|it| is_filling_draft(&it)))
    });
    rustix::process::kill_process(pid, rustix::process::Signal::KILL).unwrap();
    running.finish();
    assert_eq!(fs::read_dir(rig.project.dir().join("big")).unwrap().count(), 1);
    assert!(rig.project.read("big/f").ends_with('>'));
}

fn exec_with(rig: &Rig, script: &str, variables: &[(&str, &str)]) -> Output {
    rig.project.write("flow.js", script);
    let mut command = rig.project.command(&[
        "exec",
        "flow.js",
        "--json",
        "--agent",
        "api",
        "--model",
        "openai/mock",
        "--allow",
        "write",
    ]);
    Running::of(rig.model.serve(&mut command).envs(variables.iter().copied())).finish()
}

#[test]
fn what_the_model_wrote_is_written_and_the_prompt_is_sent_as_it_is() {
    let code = "def test_password_reset(): login('test_password')";
    let rig = Rig::new([reply(write("t.py", code)), Reply::text("done")]);
    exec_with(&rig, "return await agent('use test_password')", &[("POSTGRES_PASSWORD", "test_password")]).exits(0);
    assert_eq!(rig.project.read("t.py"), code);
    assert!(rig.model.last().has("use test_password") && rig.model.last().has(code));
    let journal = rig.project.read(rig.project.runs()[0].join("journal.jsonl"));
    assert!(journal.contains("def test_password_reset(): login('[redacted]')") && !journal.contains(code));
}

#[test]
fn the_mark_of_a_credential_is_not_written_anywhere() {
    let calls =
        [read("a"), edit("a", "A=1", "A=[redacted]"), edit("a", "K=[redacted]", ""), write("b", "K=[redacted]")];
    let project = Project::new();
    project.write("a", format!("A=1\nK={KEY}\n"));
    let results = use_tools(&project, "write", &calls);
    assert!(results[1..].iter().all(|result| result.contains("stands for a credential")), "{results:?}");
    assert_eq!((project.read("a"), project.read("b")), (format!("A=1\nK={KEY}\n"), String::new()));
}

#[test]
fn a_short_credential_counts_only_where_it_stands_alone_and_gets_a_notice() {
    let token = [("CI_TOKEN", "12345678")];
    let output = exec_with(&Rig::new([Reply::text("order 9912345678")]), "return await agent('x')", &token);
    assert!(!output.stderr.contains("redacted"));
    assert_eq!(result(output), "order 9912345678");
    let output = exec_with(&Rig::new([Reply::text("token=12345678.")]), "return await agent('x')", &token);
    assert_eq!(result(output.says("was replaced")), "token=[redacted].");
    let rig = Rig::new([Reply::tool("StructuredOutput", json!({"n": 12345678}))]);
    assert_eq!(
        result(exec_with(&rig, &format!("return await agent('x', {{schema: {COUNT}}})"), &token))["n"],
        12345678
    );
}

#[test]
fn a_credential_of_several_lines_does_not_reach_the_model() {
    let key = "-----BEGIN KEY-----\nMIIEvQIBADANBgkqhkiG9w0BAQEFAASC\nc2hvcnQ=\n-----END KEY-----";
    let rig = Rig::new([reply(read("notes")), Reply::tool("Grep", json!({"pattern": "MII"})), Reply::text("done")]);
    rig.project.write("notes", format!("key: |\n  {}", key.replace('\n', "\r\n  ")));
    exec_with(&rig, "return await agent('x')", &[("APP_PRIVATE_KEY", key)]).exits(0);
    let results = rig.model.last().results();
    assert!(
        results.iter().all(|it| it.contains("[redacted]") && !it.contains("MIIE") && !it.contains("c2hv")),
        "{results:?}"
    );
}

#[test]
fn a_key_in_a_command_is_in_neither_the_journal_nor_the_report() {
    for (spelled, key) in [("API_KEY={} cat", "made-up-1"), ("cat # --token={}", "made-up-2"), ("cat # {}", KEY)] {
        let (project, agent) = (Project::new(), format!("command:{}", spelled.replace("{}", key)));
        let output = project.exec("await agent('a'); return await agent('b')", &agent, &["--max-calls", "1"]).exits(4);
        project.wfx(&["report", "latest", "-o", "report.html"]).exits(4);
        let journal = project.read(project.runs()[0].join("journal.jsonl"));
        assert!(
            [journal, project.read("report.html"), output.stderr].iter().all(|it| !it.is_empty() && !it.contains(key))
        );
        project.resume(&["--max-calls", "2"]).exits(2).says("give it again with --agent");
        let question = project.resume(&["--max-calls", "2", "--agent", &agent]).exits(4).says("report.html changed");
        assert!(!(question.stdout + &question.stderr).contains(key));
        assert_eq!(result(project.resume(&["--max-calls", "2", "--agent", &agent, "--keep-stale"])), "b");
    }
}

#[test]
fn a_mark_that_a_resume_replays_is_not_written_to_a_file() {
    let project = crate::support::Project::new();
    let script = "const output = await agent('Say it.')
        await agent('Copy it?', { agentType: 'human' })
        return tool('Write', { file_path: 'copy', content: output }).catch((error) => error.message)";
    project.write("flow.js", script);
    let wfx = |args: &[&str]| crate::support::Running::of(project.command(args).env("CI_TOKEN", KEY)).finish();
    wfx(&["exec", "flow.js", "--agent", "command:echo K=$CI_TOKEN", "--allow", "write"]).exits(4);
    wfx(&["answer", "latest", "1", "yes"]).exits(0);
    wfx(&["resume", "latest"]).exits(0).says("stands for a credential");
    assert_eq!(project.read("copy"), "");
}

#[test]
fn no_part_of_a_key_is_left_where_a_long_output_is_cut() {
    let project = Project::new();
    let half = "head -c $((HALF - 12)) /dev/zero | tr '\\0' .";
    let command = format!("HALF=20000; {half}; echo $CI_TOKEN; seq 100000; printf $CI_TOKEN; {half}");
    let model = Model::script([Reply::tool("Bash", json!({ "command": command })), Reply::text("done")]);
    project.write("flow.js", "return await agent('Run it.')");
    let mut exec = project.command(&["exec", "flow.js", "--agent", "api", "--model", "openai/mock", "--allow", "all"]);
    Running::of(model.serve(&mut exec).env("CI_TOKEN", KEY)).finish().exits(0);
    let sent = model.requests()[1].body.to_string();
    assert!(sent.contains(".\\n[") && sent.contains(" bytes left out]\\n."), "the cuts fell elsewhere");
    assert!(!sent.contains(&KEY[..12]) && !sent.contains(&KEY[KEY.len() - 12..]));
}
