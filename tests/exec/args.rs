//! `meta.args`, the flags that give args, and `wfx workflows`.

use serde_json::json;

use super::{ECHO, fed, result};
use crate::support::Project;

const DECLARED: &str = "export const meta = { name: 'declared', description: 'Gives its args', args: {
    type: 'object',
    properties: {
        target: { type: 'string', description: 'What to look at' },
        rounds: { type: 'integer', minimum: -1, default: 3 },
        dry: { type: 'boolean' },
        files: { type: 'array', items: { type: 'string' } },
        level: { enum: [0.5, 2] },
        limits: { type: 'object', properties: { depth: { default: 1 } } },
    },
} }
return args";

#[test]
fn defaults_apply_and_text_takes_the_declared_type() {
    assert_eq!(result(DECLARED, &[]), json!({ "rounds": 3 }));
    let flags = ["target=7", "rounds=-1", "dry=true", "files=a, b", "level=0.5", "limits={}"].map(|it| ["--arg", it]);
    let expected = json!({ "target": "7", "rounds": -1, "dry": true, "files": ["a", "b"], "level": 0.5, "limits": { "depth": 1 } });
    assert_eq!(result(DECLARED, flags.as_flattened()), expected);
    assert_eq!(result(DECLARED, &["--arg", r#"files=["a,b"]"#])["files"], json!(["a,b"]));
    assert_eq!(result(DECLARED, &["--args-text", "src"]), json!({ "target": "src", "rounds": 3 }));
}

#[test]
fn wrong_args_are_refused_before_a_run_is_made() {
    let project = Project::new();
    project.exec(DECLARED, ECHO, &["--arg", "tagret=src"]).exits(2).says("did you mean \"target\"?");
    project.exec(DECLARED, ECHO, &["--arg", "zzz=1"]).exits(2).says("its args are target, rounds");
    project.exec(DECLARED, ECHO, &["--arg", "rounds=many"]).exits(2).says("args/rounds: \"many\" is not of type");
    project.exec(DECLARED, ECHO, &["--args", r#"{"rounds": "3"}"#]).exits(2).says("args/rounds");
    project.wfx(&["check", "flow.js", "--arg", "round=1"]).exits(2).says("did you mean \"rounds\"?");
    project.exec(&DECLARED.replace("properties", "required: ['dry'], properties"), ECHO, &[]).exits(2).says("\"dry\"");
    project
        .exec(&DECLARED.replace("'integer'", "'whole'"), ECHO, &[])
        .exits(2)
        .says("`meta.args` is an invalid schema");
    project.wfx(&["check", "flow.js"]).exits(2).says("invalid schema");
    assert!(project.runs().is_empty());
}

#[test]
fn a_schema_can_allow_other_names_and_what_is_no_schema_only_warns() {
    let open = DECLARED.replacen("properties", "additionalProperties: true, properties", 1);
    assert_eq!(result(&open, &["--arg", "other=1"])["other"], "1");
    let prose = "export const meta = { args: { target: 'a folder' } }\nreturn args";
    Project::new().exec(prose, ECHO, &["--arg", "other=1"]).exits(0).says("is not a JSON Schema");
}

#[test]
fn a_resume_keeps_the_args_and_takes_an_edited_default() {
    let project = Project::new();
    project.exec(DECLARED, ECHO, &["--arg", "dry=false"]).exits(0);
    project.wfx(&["replay", "latest"]).exits(0);
    project.write("flow.js", DECLARED.replace("default: 3", "default: 4"));
    assert_eq!(
        project.resume(&["--script", "flow.js"]).exits(0).json()["result"],
        json!({ "dry": false, "rounds": 4 })
    );
    project.resume(&["--arg", "dri=true"]).exits(2).says("did you mean \"dry\"?");
}

#[test]
fn a_child_gets_its_defaults_and_refuses_an_unknown_name() {
    let project = Project::new();
    project.write(".claude/workflows/child.js", DECLARED);
    let run = project.exec("return [await workflow('child'), await workflow('child', 'src')]", ECHO, &[]).exits(0);
    assert_eq!(run.json()["result"], json!([{ "rounds": 3 }, { "target": "src", "rounds": 3 }]));
    project
        .exec("\nawait workflow('child', { tagret: 1 })", ECHO, &[])
        .exits(1)
        .says("no arg `tagret`")
        .says("flow.js:2:");
}

#[test]
fn fields_from_files_and_flags_are_added_to_args() {
    let project = Project::new();
    project.write("flow.js", DECLARED).write("files.txt", "\u{feff}a,b.rs\r\n\r\nc.rs\r\n").write("n", "7\n");
    let fields = ["--arg", "dry=true", "--arg-file", "files=files.txt", "--arg-file=rounds=n", "--arg-file=target=-"];
    let exec = ["exec", "flow.js", "--agent", ECHO];
    let output = fed(&project, &[&exec[..], &["--args", r#"{"dry": false, "level": 2}"#], &fields].concat(), "x\ny\n");
    let expected = json!({ "dry": true, "level": 2, "files": ["a,b.rs", "c.rs"], "rounds": 7, "target": "x\ny\n" });
    assert_eq!(output.exits(0).json(), expected);

    project.exec(DECLARED, ECHO, &["--arg-file", "target=absent"]).exits(2).says("cannot read absent");
    project.exec(DECLARED, ECHO, &["--args", "[]", "--arg", "dry=true"]).exits(2).says("only to a JSON object");
    project.exec(DECLARED, ECHO, &["--args-file", "-", "--arg-file", "target=-"]).exits(2).says("only one input");
    fed(&project, &["exec", "-", "--agent", ECHO, "--arg-file", "a=-"], "return 1").exits(2).says("only one input");
}

#[test]
fn saved_workflows_are_listed_with_their_args_and_without_their_libraries() {
    let project = Project::new();
    project.wfx(&["workflows"]).exits(0).says("no saved workflows");
    project
        .write(".claude/workflows/a.ts", format!("import {{ b }} from './lib.js'\n{DECLARED} as object"))
        .write(".claude/workflows/lib.js", "export const b = 1")
        .write(".claude/workflows/wfx.d.ts", "declare const args: any")
        .write(project.home().join(".claude/workflows/mine.js"), "export const meta = { description: '\\x1b[2Jx' }");
    let listed = project.wfx(&["workflows", "--json"]).exits(0).json();
    assert_eq!([&listed[0]["file"], &listed[1]["file"], &listed[2]], [&json!("a.ts"), &json!("mine.js"), &json!(null)]);
    assert_eq!(listed[0]["args"]["properties"]["rounds"], json!({ "type": "integer", "minimum": -1, "default": 3 }));
    let shown = project.wfx(&["workflows"]).exits(0).says("declared  .claude/workflows/a.ts\n  Gives its args");
    let shown = shown.says("--arg target (string): What to look at").says("--arg rounds (integer, default 3)");
    assert!(!shown.stdout.contains('\x1b'));
}

#[test]
fn a_resume_with_one_arg_keeps_the_others_and_one_with_all_args_replaces_them() {
    let project = Project::new();
    project.exec(DECLARED, ECHO, &["--arg", "target=src", "--arg", "rounds=1"]).exits(0);
    let resumed = |flags: &[&str]| project.resume(flags).exits(0).json()["result"].take();
    assert_eq!(resumed(&["--arg", "rounds=2"]), json!({ "target": "src", "rounds": 2 }));
    assert_eq!(resumed(&["--args", "{}", "--arg", "dry=true"]), json!({ "dry": true, "rounds": 3 }));
}

#[test]
fn a_list_in_a_file_has_one_item_a_line_with_or_without_a_last_line_end() {
    let project = Project::new();
    for text in ["a, b", "a, b\n"] {
        let run = project.write("list", text).exec(DECLARED, ECHO, &["--arg-file", "files=list"]).exits(0).json();
        assert_eq!(run["result"]["files"], json!(["a, b"]));
    }
    project.exec(DECLARED, ECHO, &["--arg", r#"files=["a",]"#]).exits(2).says("is not JSON");
}
