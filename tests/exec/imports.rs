//! Scripts that import their own files.

use std::fs;

use serde_json::json;

use super::ECHO;
use crate::support::Project;

#[test]
fn every_form_of_import_and_export_works_and_the_run_replays_alone() {
    let project = Project::new();
    project
        .write(
            "lib/all.js",
            "export * from './a.js'\nexport * as b from '../lib/b.ts'\nexport { default as c } from './c.js'",
        )
        .write(
            "lib/a.js",
            "\u{feff}log('once')\r\nexport const [a, then] = [await agent(`x\r\ny`), 2]\r\nexport default (3)\r\n",
        )
        .write("lib/b.ts", "import three, { type T } from './a.js'\nconst n: number = three\nexport { n as 'the n' }")
        .write("lib/c.js", "export default async function () { return 4 }\n(0)")
        .write("lib/d.js", "export default class { d = 5 }\nexport function f() { return 6 }");
    let script = "const early = a\nimport { a, b, c } from './lib/all.js'\nimport D, * as d from './lib/d.js'
        import * as all from './lib/all.js'\nimport './lib/a.js'
        return [early, b, await c(), new D().d, d.f(), Object.keys(all)]";
    let run = project.exec(script, ECHO, &[]).exits(0).json();
    assert_eq!(run["result"], json!(["x\ny", { "the n": 3 }, 4, 5, 6, ["a", "b", "c", "then"]]));
    assert_eq!(project.records("log").len(), 1);

    fs::remove_dir_all(project.dir().join("lib")).unwrap();
    project.wfx(&["export", "latest", "-o", "run.tar.gz"]).exits(0);
    project.wfx(&["replay", "latest", "./run.tar.gz"]).exits(0);
}

#[test]
fn a_typescript_run_replays_and_resumes_as_typescript() {
    let project = Project::new();
    project.write("flow.ts", "const answer: string | null = await agent('p')\nreturn answer!");
    project.wfx(&["exec", "flow.ts", "--agent", ECHO, "--max-calls", "0"]).exits(4);
    assert_eq!(project.resume(&["--max-calls", "1"]).exits(0).json()["result"], "p");
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn a_mistake_is_shown_in_the_file_that_has_it() {
    let project = Project::new();
    let run = |library: &str| project.write("lib.js", library).exec("import { f } from './lib.js'\nf()", ECHO, &[]);
    run("\nexport function f() { null.x }").exits(1).says("lib.js:2:28");
    run("\nexport const f = (").exits(2).says("lib.js:2:");
    run("export const g = 1").exits(2).says("does not export `f`").says("flow.js:1:10").says("it exports g");
    run("export let f = 1").exits(2).says("make it a `const`");
    run("import './lib.js'").exits(2).says("in a circle: lib.js, lib.js");
    run("import './absent.js'").exits(2).says("cannot import absent.js").says("lib.js:1:8");
    run("import './data.json'").exits(2).says("with its extension");
    run("import 'node:fs'").exits(2).says("begins with ./");
    run("export const f = () => tool('Write', {})");
    project.wfx(&["check", "flow.js"]).exits(0).says("lib.js:1").says("--allow write");
}

#[test]
fn a_script_imports_from_its_repository_and_nowhere_else() {
    let project = Project::new();
    let outside = project.home().join("other.js");
    project.write(&outside, "log('ran')").write("notes.txt", "private words").write("top.js", "export default 1");
    std::os::unix::fs::symlink(&outside, project.dir().join("link.js")).unwrap();
    std::os::unix::fs::symlink("notes.txt", project.dir().join("notes.js")).unwrap();
    project.exec("import '../home/other.js'", ECHO, &[]).exits(2).says("outside the script's repository");
    project.exec("import './link.js'", ECHO, &[]).exits(2).says("outside the script's repository");
    assert!(!project.exec("import './notes.js'", ECHO, &[]).exits(2).stderr.contains("private"));

    project.write(".claude/workflows/up.js", "import one from '../../top.js'\nreturn one");
    assert_eq!(project.wfx(&["exec", "up", "--agent", ECHO]).exits(0).stdout, "1\n");
    let saved = project.home().join(".claude/workflows");
    project.write(saved.join("mine.js"), "import two from './lib/two.js'\nreturn two");
    project.write(saved.join("lib/two.js"), "export default 2").write(saved.join("out.js"), "import '../../other.js'");
    assert_eq!(project.wfx(&["exec", "mine", "--agent", ECHO]).exits(0).stdout, "2\n");
    project.wfx(&["exec", "out", "--agent", ECHO]).exits(2).says("outside ~/.claude/workflows");
}

#[test]
fn imports_count_towards_the_limit_on_source() {
    let project = Project::new();
    project.settings("[limits]\nsource = 100").write("lib.js", "//".repeat(45));
    project.exec("import './lib.js'", ECHO, &[]).exits(2).says("passes the limit of 100 bytes");
}

#[test]
fn a_resume_uses_the_runs_copy_unless_it_is_given_the_script_again() {
    let project = Project::new();
    project.write("lib.js", "export const second = 'old'");
    let script = "import { second } from './lib.js'\nreturn [await agent('first'), await agent(second)]";
    project.exec(script, ECHO, &["--max-calls", "1"]).exits(4);
    project.write("lib.js", "export const second = 'new'");
    let same = project.resume(&["--max-calls", "9"]).exits(0).says("lib.js has changed").json();
    assert_eq!(same["result"], json!(["first", "old"]));
    project.wfx(&["replay", "latest", "--script", "flow.js"]).exits(5);
    let edited = project.resume(&["--script", "flow.js"]).exits(0).json();
    assert_eq!((&edited["result"], &edited["calls"]["reused"]), (&json!(["first", "new"]), &json!(1)));
}

#[test]
fn a_childs_imports_are_its_own_and_see_its_args() {
    let project = Project::new();
    project
        .write("lib.js", "export const get = () => ['parent', args]\nexport const fail = () => null.x")
        .write("sub/lib.js", "\n\nexport const get = () => ['child', args]")
        .write("sub/child.ts", "import { get } from './lib.js'\nreturn get() as unknown");
    let script =
        "import { get, fail } from './lib.js'\nconst child = await workflow({ scriptPath: 'sub/child.ts' }, 2)";
    project.exec(&format!("{script}\nfail()"), ECHO, &[]).exits(1).says("lib.js:2:32");
    let run = project.exec(&format!("{script}\nreturn [get(), child]"), ECHO, &["--args", "1"]).exits(0).json();
    assert_eq!(run["result"], json!([["parent", 1], ["child", 2]]));
    fs::remove_dir_all(project.dir().join("sub")).unwrap();
    project.wfx(&["replay", "--all"]).exits(0);
}

#[test]
fn an_edited_import_is_named_by_a_preview_an_estimate_and_a_diff() {
    let project = Project::new();
    project
        .write(".claude/workflows/child.js", "import { word } from './lib/word.js'\nreturn word")
        .write(".claude/workflows/lib/word.js", "export const word = 'old'")
        .write("own.js", "export const own = 'old'");
    let script = "import { own } from './own.js'\nreturn [own, await workflow('child')]";
    let first = project.exec(script, ECHO, &[]).exits(0).json();
    project
        .write(".claude/workflows/lib/word.js", "export const word = 'new'")
        .write("own.js", "export const own = 'new'");
    for flag in ["--dry-run", "--estimate"] {
        project.wfx(&["resume", "latest", flag]).exits(0).says("lib/word.js has changed").says("own.js has changed");
    }
    project.exec(script, ECHO, &[]).exits(0);
    project.wfx(&["diff", first["run_id"].as_str().unwrap(), "latest"]).says("export const own = 'new'");
}
