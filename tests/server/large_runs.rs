//! A database takes a large batch in pieces, and gives it back whole.

use serde_json::json;

use super::http::{path_of, result_of};
use super::site::Site;
use crate::support::wait_for;

/// Its first batch, its script, a prompt, a transcript's line and its result are each larger than a piece.
fn script(ending: &str) -> String {
    let padding = "é".repeat(150_000);
    format!(
        "// {padding}
        for (let i = 0; i < 20; i++) log(String(i).repeat(20e3))
        const answer = await agent('é'.repeat(200e3))
        return answer + '{ending}'"
    )
}

pub fn a_large_run_is_stored_forked_read_and_deleted_whole(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let answer = format!("re: {}", "é".repeat(200_000));
    let start = || alice.with("idempotency-key", "k").post("/v1/runs?wait=true", json!({"script": script("!")})).ok();
    let first = path_of(&start());
    assert_eq!(path_of(&start()), first);
    assert!(result_of(alice.get(&first)) == format!("{answer}!"));
    assert!(alice.get(&format!("{first}/script"))["script"] == script("!"));

    let fork = path_of(&alice.resume(&first, json!({"script": script("?")})));
    assert_eq!((site.prompts().len(), alice.get("/v1/runs")["runs"].as_array().unwrap().len()), (1, 2));
    alice.passes_audit(&first);
    alice.send("DELETE", &first, "").is(204, "");
    assert!(result_of(alice.get(&fork)) == format!("{answer}?"));
    alice.passes_audit(&fork);
    alice.send("DELETE", &fork, "").is(204, "");
    wait_for("all to be freed", || site.wfx(&["tenant", "list", "--json"]).json()[0]["used"]["storage"] == 0);
}

pub fn messages_that_are_flushed_alone_are_kept(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    site.project.write("data/tenants/alice/notes.txt", "a note");
    // The prompt opens a transcript, so the tool call and its result add nothing to the journal while the model is slow.
    let run = alice.start("return await agent('slowly ' + '.'.repeat(20e3))");
    assert!(result_of(alice.at_rest(&run)).as_str().unwrap().contains("a note"));
    alice.passes_audit(&run);
}
