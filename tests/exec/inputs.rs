//! The ways to give `exec` a script and its args.

use serde_json::json;

use super::{ECHO, fed, result};
use crate::support::Project;

#[test]
fn args_reach_the_script_as_they_were_given() {
    let script = "return [typeof args, args]";
    assert_eq!(result(script, &[]), json!(["undefined", null]));
    assert_eq!(result(script, &["--args", r#"{"n": [1]}"#]), json!(["object", { "n": [1] }]));
    assert_eq!(result(script, &["--args", "null"]), json!(["object", null]));
    assert_eq!(result(script, &["--args", "-1"]), json!(["number", -1]));
    assert_eq!(result(script, &["--args-text", r#"{"n": 1}"#]), json!(["string", r#"{"n": 1}"#]));
    assert_eq!(result(script, &["--arg", "a=1", "--arg", "b=x=y"]), json!(["object", { "a": "1", "b": "x=y" }]));
    assert_eq!(result("return Object.keys(args)", &["--args", r#"{"z": 0, "a": 0}"#]), json!(["z", "a"]));
}

#[test]
fn args_come_from_a_file_as_people_save_it_or_from_stdin() {
    let project = Project::new();
    project.write("args.json", "\u{feff}{\r\n  \"name\": \"é\"\r\n}\r\n");
    assert_eq!(project.exec("return args.name", ECHO, &["--args-file", "args.json"]).exits(0).json()["result"], "é");
    let output = fed(&project, &["exec", "flow.js", "--agent", ECHO, "--args-file", "-"], r#"{"name": "piped"}"#);
    assert_eq!(output.exits(0).stdout, "piped\n");
}

#[test]
fn a_script_comes_from_stdin() {
    let project = Project::new();
    assert_eq!(fed(&project, &["exec", "-", "--agent", ECHO], "return await agent('hi')").exits(0).stdout, "hi\n");
    assert_eq!(project.read(project.runs()[0].join("script.js")), "return await agent('hi')");
}

#[test]
fn a_byte_order_mark_crlf_or_a_shebang_changes_no_key() {
    let clean = "export const meta = { name: 'n' }\nreturn await agent(`two\nlines`)\n";
    let forms = [format!("\u{feff}{clean}"), clean.replace('\n', "\r\n"), format!("#!/usr/bin/env wfx\n{clean}")];
    let key = |script: &str| {
        let project = Project::new();
        assert_eq!(project.exec(script, ECHO, &[]).exits(0).json()["result"], "two\nlines");
        project.records("issued")[0]["key"].clone()
    };
    assert_eq!(forms.map(|form| key(&form)).to_vec(), vec![key(clean); 3]);
}

#[test]
fn a_script_of_200_kb_runs_whole_or_minified() {
    let steps: String =
        (0..4000).map(|i| format!("function step{i}(total) {{\n  return total + {i} % 7;\n}}\n")).collect();
    let uses: String = (0..4000).map(|i| format!("total = step{i}(total);\n")).collect();
    let script =
        format!("export const meta = {{ name: 'big' }};\nlet total = 0;\n{steps}{uses}return agent(`${{total}}`)");
    let minified = script.replace('\n', "").replace(" = ", "=");
    assert!(minified.len() > 200_000);
    let total = (0..4000).map(|i| i % 7).sum::<u32>().to_string();
    assert_eq!([result(&script, &[]), result(&minified, &[])], [json!(total), json!(total)]);

    let failed = Project::new().exec(&minified.replace("return agent", "return nowhere"), ECHO, &[]).exits(1).json();
    let error = failed["error"].as_str().unwrap();
    assert!(error.contains("flow.js:1:") && error.contains("return nowhere") && error.len() < 1000, "{error:.1000}");
}

#[test]
fn a_prompt_may_mention_the_clock_but_the_script_cannot_read_it() {
    assert_eq!(result("return await agent('why is Date.now() wrong?')", &[]), "why is Date.now() wrong?");
    let project = Project::new();
    project.exec("await agent('a')\nreturn Date['now']()", ECHO, &[]).exits(1).says("flow.js:2:").says("`args`");
}

#[test]
fn the_peri_dialect_gives_schema_answers_as_text_and_passes_null_on() {
    let script =
        "return [typeof await agent('a', {schema: {type: 'object'}}), await pipeline([1], () => null, () => 2)]";
    let run = |flags| Project::new().exec(script, "simulate", flags).exits(0).json()["result"].take();
    assert_eq!(run(&[]), json!(["object", [null]]));
    assert_eq!(run(&["--dialect", "peri"]), json!(["string", [2]]));
}
