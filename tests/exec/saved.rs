//! Saved workflows, and children.

use serde_json::json;

use super::ECHO;
use crate::support::Project;

fn with_saved() -> Project {
    let project = Project::new();
    let at_home = |file: &str| project.home().join(".claude/workflows").join(file);
    project
        .write(".claude/workflows/greet.js", "export const meta = { name: 'hello' }\nreturn agent(`hi ${args}`)")
        .write(at_home("greet.js"), "return 'shadowed'")
        .write(at_home("mine.js"), "export const meta = { name: 'personal' }\nreturn 'from home'");
    project
}

#[test]
fn a_saved_workflow_is_found_by_file_name_or_meta_name_in_the_workspace_and_then_at_home() {
    let project = with_saved();
    project.write(".claude/workflows/broken.js", "return (");
    let run = |name| project.wfx(&["exec", name, "--agent", ECHO, "--args-text", "you"]);
    for (name, result) in [("greet", "hi you"), ("greet.js", "hi you"), ("hello", "hi you"), ("personal", "from home")]
    {
        assert_eq!(run(name).exits(0).stdout.trim_end(), result);
    }
    run("broken").exits(2).says("broken.js:1:");
    run("helo").exits(2).says("hello");
}

#[test]
fn children_run_side_by_side_in_their_parents_journal() {
    let project = with_saved();
    project.write("lib/twice.js", "return args * 2");
    let script = "return await Promise.all([
        workflow('greet', 'a'), workflow('hello', 'b'), workflow('mine'), workflow({ scriptPath: 'lib/twice.js' }, 4)])";
    let run = project.exec(script, ECHO, &[]).exits(0).json();
    assert_eq!((&run["result"], &run["calls"]["total"]), (&json!(["hi a", "hi b", "from home", 8]), &json!(2)));

    std::fs::remove_dir_all(project.dir().join("lib")).unwrap();
    project.wfx(&["replay", "latest"]).exits(0);
    assert_eq!(project.runs().len(), 1);
}

#[test]
fn a_childs_calls_count_against_the_cap() {
    let project = with_saved();
    project.exec("await agent('one'); await workflow('greet')", ECHO, &["--max-calls", "1"]).exits(4);
    assert_eq!(project.records("started").len(), 1);
}

#[test]
fn a_child_outside_the_workspace_is_refused() {
    let project = Project::new();
    let outside = project.home().join("other.js");
    project.write(&outside, "return 'ran'").write("notes.txt", "private words");
    std::os::unix::fs::symlink(&outside, project.dir().join("link.js")).unwrap();
    std::os::unix::fs::symlink("notes.txt", project.dir().join("notes.js")).unwrap();
    let run = |path| project.exec("return await workflow({ scriptPath: args })", ECHO, &["--args-text", path]).exits(1);
    for path in ["../home/other.js", outside.to_str().unwrap(), "link.js"] {
        run(path).says("outside the workspace");
    }
    for path in ["notes.txt", "notes.js"] {
        assert!(!run(path).says("ends in .js").stdout.contains("private words"));
    }
}

#[test]
fn a_childs_mistake_names_its_own_file_and_the_parent_can_catch_it() {
    let project = Project::new();
    project
        .write(".claude/workflows/bad.js", "\nnull.field")
        .write(".claude/workflows/deep.js", "await workflow('bad')");
    project.exec("await workflow('bad')", ECHO, &[]).exits(1).says("bad.js:2:");
    project.exec("await workflow('deep')", ECHO, &[]).exits(1).says("cannot call workflow()");
    let caught = project.exec("return await workflow('absent').catch((error) => error.message)", ECHO, &[]);
    caught.exits(0).says("no file or saved workflow");
}
