//! A tenant's changes, in a workspace that is no repository.

use serde_json::json;

use super::http::{path_of, result_of};
use super::site::Site;
use crate::support::Running;

pub fn a_tenant_sees_and_undoes_changes_while_it_may_write(site: &Site) {
    let (token, server) = (site.tenant("alice", &["--allow", "write"]), site.serve(&[]));
    let alice = server.caller(&token);
    let url = format!("http://{}", server.address);
    let wfx = |args: &[&str]| {
        Running::of(site.project.command(args).args(["--server", &url]).env("WFX_TOKEN", &token)).finish()
    };
    let files = || result_of(alice.run("return await tool('Glob', {pattern: '*'})"));
    let summary = alice.run("for (const file_path of 'ab') await tool('Write', {file_path, content: 'hello\\n'})");
    let (run, id) = (path_of(&summary), summary["run_id"].as_str().unwrap());

    assert_eq!(alice.get(&format!("{run}/changes"))["calls"][1]["files"], json!([{"path": "b", "change": "added"}]));
    wfx(&["changes", id, "--call", "0"]).exits(0).says("+++ b/a\n@@ -0,0 +1,1 @@\n+hello");
    wfx(&["undo", id, "--call", "0"]).exits(0).says("deleted a");
    assert_eq!(files(), json!(["b"]));
    wfx(&["reverse", id]).exits(0);
    assert_eq!(files(), json!(["a", "b"]));

    alice.run("await tool('Write', {file_path: 'b', content: 'later'})");
    wfx(&["undo", id]).exits(1).says("conflict: b, changed by call 1");
    let live = alice.start("return await agent('hold')");
    alice.post(&format!("{live}/undo"), json!({})).is(422, "is running");

    site.set(&alice, &["--allow", "none", "--calls-per-run", "7"]);
    alice.post(&format!("{run}/undo"), json!({"calls": ["0"]})).is(403, "`write` grant");
    assert_eq!(files(), json!(["a", "b"]));
}
