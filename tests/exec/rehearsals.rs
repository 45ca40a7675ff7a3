//! `check --rehearse`, and the notice for items that a `null` drops.

use super::ECHO;
use crate::support::{Output, Project};

fn rehearse(script: &str, flags: &[&str]) -> Output {
    let project = Project::new();
    let output = project.write("flow.js", script).wfx(&[&["check", "flow.js", "--rehearse"], flags].concat());
    assert!(project.runs().is_empty() && !project.dir().join("ran").exists());
    output
}

#[test]
fn each_line_that_throws_is_reported_with_its_mishap() {
    let script = "const list = { type: 'array', items: { type: 'string' } }
        const plan = await agent('plan', { label: 'plan', schema: list })
        const [first] = plan
        log(first.length)
        const { exitCode } = await tool('Bash', { command: 'touch ran' }, { label: 'tests' })
        if (exitCode) log(undeclared)
        await parallel([async () => (await agent('slot')).trim()])";
    let output = rehearse(script, &["--json"]).exits(2).json();
    let throws = output[0]["rehearsal"]["throws"].as_array().unwrap().iter();
    let found: Vec<_> =
        throws.map(|it| (it["position"]["line"].as_u64().unwrap(), it["when"].as_str().unwrap())).collect();
    let expected = [
        (3, "when call 0 (plan) fails"),
        (4, "when call 0 (plan) gives an empty list"),
        (6, "when call 1 (tests) fails"),
        (7, "when call 2 (slot) fails"),
    ];
    assert_eq!(found, expected);
    rehearse(script, &[]).exits(2).says("flow.js:4:").says("4 errors");
}

#[test]
fn a_script_that_handles_its_mishaps_passes() {
    let script = "export const meta = { args: { properties: { n: { type: 'integer' } }, required: ['n'] } }
        const found = await agent('find', { schema: { type: 'array', minItems: args.n, items: { type: 'string' } } })
        if (!found) throw new Error('nothing was found')
        return found[0].length";
    rehearse(script, &["--arg", "n=1"]).exits(0).says("flow.js:3 throws on purpose").says(": ok, in ");
    rehearse(script, &[]).exits(2).says("\"n\" is a required property");
}

#[test]
fn one_notice_counts_the_items_that_stages_dropped() {
    let script = "for (const round of [1, 2])
        await pipeline([1, 2, 3, 4], (n) => (n < 3 ? null : n), (n) => (n < 4 ? null : agent('p')), () => null)";
    let project = Project::new();
    project
        .exec(script, ECHO, &[])
        .exits(0)
        .says("flow.js:2: pipeline() dropped 4 items at stage 1 and 2 items at stage 2");
    assert_eq!(project.records("notice").len(), 1);
    project.wfx(&["replay", "latest"]).exits(0);
}

#[test]
fn an_item_whose_call_failed_gets_no_notice() {
    let project = Project::new();
    project.exec("await pipeline([1, 2], (n) => agent('p' + n), () => 1)", "command:exit 1", &[]).exits(3);
    assert!(project.records("notice").is_empty());
}
