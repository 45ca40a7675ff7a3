//! Tenants share one machine's sandboxes, agent slots and cores.

use std::thread;

use serde_json::json;

use super::http::{path_of, result_of};
use super::site::Site;
use crate::support::wait_for;

/// Its answer depends on what its sandbox held before the wait.
const REMEMBERS: &str = "const kept = await agent('first'); return kept + ', ' + await agent('hold')";

pub fn runs_queue_for_a_full_pool_and_are_evicted_while_their_calls_go_on(site: &Site) {
    let server = site.serve(&["--sandboxes", "2"]);
    let tenants = ["a", "b", "c"].map(|name| server.caller(&site.tenant(name, &[])));
    let runs: Vec<_> = thread::scope(|scope| {
        let start = |i: usize| (&tenants[i % 3], tenants[i % 3].start(REMEMBERS));
        let starting: Vec<_> = (0..9).map(|i| scope.spawn(move || start(i))).collect();
        starting.into_iter().map(|thread| thread.join().unwrap()).collect()
    });
    site.wait_until_asked("hold", 9);
    assert!(server.metric("wfx_runs_held") == 9 && server.metric("wfx_sandboxes") <= 2);

    site.release("hold");
    for (tenant, run) in runs {
        assert_eq!(result_of(tenant.at_rest(&run)), "re: first, re: hold");
        tenant.passes_audit(&run);
    }
    assert_eq!(site.prompts().len(), 18);
}

pub fn a_newcomer_gets_a_slot_beside_tenants_with_long_calls(site: &Site) {
    let server = site.serve(&["--slots", "32"]);
    let wide = "await parallel(Array.from({length: 8}, (_, i) => () => agent(`hold ${i}`)))";
    for name in ["a", "b", "c", "d"] {
        server.caller(&site.tenant(name, &[])).post("/v1/runs", json!({"script": wide, "concurrency": 8})).ok();
    }
    site.wait_until_asked("hold", 31);
    assert_eq!(result_of(server.caller(&site.tenant("newcomer", &[])).run("return await agent('hi')")), "re: hi");
}

pub fn a_run_that_waits_long_is_evicted_and_goes_on_where_it_was(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    let run = alice.start(REMEMBERS);
    site.wait_until_asked("hold", 1);
    wait_for("the eviction", || server.metric("wfx_sandboxes") == 0);
    site.release("hold");
    assert_eq!(result_of(alice.at_rest(&run)), json!("re: first, re: hold"));
    alice.passes_audit(&run);
}

pub fn time_in_the_queue_for_a_sandbox_does_not_put_off_an_eviction(site: &Site) {
    let (server, alice) = site.serve_one(&["--sandboxes", "1"]);
    alice.start("for (let i = 0; i < 5e7; i++);");
    alice.start(REMEMBERS);
    site.wait_until_asked("hold", 1);
    wait_for("the eviction", || server.metric("wfx_sandboxes") == 0);
}

pub fn tenants_take_turns_at_the_agent_slots(site: &Site) {
    let server = site.serve(&["--slots", "2"]);
    let [greedy, modest] = ["greedy", "modest"].map(|name| server.caller(&site.tenant(name, &[])));
    let many: Vec<_> = ('a'..='l').map(|name| greedy.start(&format!("await agent('hold {name}')"))).collect();
    wait_for("the greedy calls", || many.iter().all(|run| greedy.get(run)["calls"]["total"] == 1));
    let one = modest.start("return await agent('hold: modest')");
    wait_for("the modest call", || modest.get(&one)["calls"]["total"] == 1);

    // Ten greedy calls have waited longer. Only the first of them goes ahead of the modest one.
    for freed in 0..2 {
        site.wait_until_asked("hold", freed + 2);
        assert_eq!(site.asked("hold"), freed + 2);
        site.release(&site.prompts()[freed]);
    }
    site.wait_until_asked("hold", 4);
    assert_eq!(site.asked("hold: modest"), 1, "{:?}", site.prompts());
    site.release("hold");
    many.iter().for_each(|run| assert_eq!(greedy.at_rest(run)["status"], "completed"));
}

pub fn runs_complete_beside_loops_bombs_recursion_and_floods(site: &Site) {
    let (server, good) = site.serve_one(&[]);
    let completes = || assert_eq!(result_of(good.run("return await agent('hi')")), "re: hi");
    let bad = server.caller(&site.tenant("bad", &["--memory", "16", "--fuel", "1000000000"]));
    let hostile = [
        ("while (true) {}", "out of fuel"),
        ("const all = []; while (true) all.push(new Array(1e5).fill(0))", "out of memory"),
        ("const down = () => down() + 1; down()", "out of stack"),
        ("while (true) log('x')", "commands in one turn"),
        ("while (true) { for (let i = 0; i < 4000; i++) log('x'); await new Promise((go) => setTimeout(go)) }", "log"),
    ];
    for (run, why) in hostile.map(|(script, why)| (bad.start(script), why)) {
        completes();
        let ended = bad.at_rest(&run);
        assert!(ended["status"] == "failed" && ended["error"].as_str().unwrap().contains(why), "{ended}");
    }

    // More loops than the server has threads, and each with fuel for far longer than the test takes.
    let looper = server.caller(&site.tenant("looper", &[]));
    let count = thread::available_parallelism().unwrap().get().min(16) * 4;
    let body = json!({"script": "await agent('spin'); while (true) {}"});
    let loops: Vec<_> = (0..count).map(|_| path_of(&looper.post("/v1/runs", body.clone()).ok())).collect();
    site.wait_until_asked("spin", count);
    (0..5).for_each(|_| completes());
    assert!(loops.iter().any(|run| looper.is_live(run)));
}
