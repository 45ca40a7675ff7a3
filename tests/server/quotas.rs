//! A quota gives 429 or a suspended run, and never a lost one. Fuel and memory are in `sharing.rs`.

use serde_json::json;

use super::http::{path_of, result_of};
use super::site::Site;
use crate::support::wait_for;

pub fn quotas_on_runs_and_calls_refuse_or_hold_back(site: &Site) {
    let (server, alice) = site.serve_one(&["--runs", "2", "--calls", "2", "--calls-per-run", "3"]);
    let capped = alice.run("for (let i = 0; i < 5; i++) await agent(`step ${i}`); return 'all'");
    assert_eq!((capped["reason"].as_str(), site.asked("step")), (Some("call_cap"), 3));
    let capped = path_of(&capped);
    alice.post(&format!("{capped}/resume"), json!({"max_calls": 5})).is(403, "at most 3 calls");

    let wide = "return (await parallel([1, 2, 3].map((i) => () => agent(`hold ${i}`)))).length";
    let runs = [alice.start(wide), alice.start(wide)];
    site.wait_until_asked("hold", 2);
    wait_for("all six calls", || runs.iter().all(|run| alice.get(run)["calls"]["total"] == 3));
    alice.post("/v1/runs", json!({"script": "return 1"})).is(429, "2 running runs");
    alice.post(&format!("{capped}/resume"), json!({})).is(429, "2 running runs");
    assert_eq!(result_of(server.caller(&site.tenant("bob", &[])).run("return await agent('bob')")), "re: bob");
    assert_eq!(site.asked("hold"), 2);

    site.release("hold");
    runs.iter().for_each(|run| assert_eq!(result_of(alice.at_rest(run)), 3));
    site.set(&alice, &["--calls-per-run", "5"]);
    assert_eq!(result_of(alice.resume(&capped, json!({}))), "all");
    assert_eq!(site.asked("step"), 5);

    // A fork of a running run takes that run's place in the quota.
    site.set(&alice, &["--runs", "1"]);
    let only = alice.start("await new Promise((go) => setTimeout(go, 36e5))");
    assert_eq!(result_of(alice.resume(&only, json!({"script": "return 'edited'"}))), "edited");
}

pub fn quotas_on_tokens_and_storage_suspend_runs_that_can_go_on(site: &Site) {
    // Each answer costs 15 tokens.
    let (server, alice) = site.serve_one(&["--tokens", "40"]);
    let spent = alice.run("for (let i = 0; i < 5; i++) await agent(`step ${i}`); return 'all'");
    assert_eq!((spent["reason"].as_str(), site.asked("step")), (Some("quota"), 3));
    alice.post("/v1/runs", json!({"script": "return 1"})).is(429, r#""code":"quota","quota":"tokens""#);
    alice.post(&format!("{}/resume", path_of(&spent)), json!({})).is(429, "token quota");
    wait_for("the total to be stored", || site.wfx(&["tenant", "list", "--json"]).json()[0]["used"]["tokens"] == 45);
    site.set(&alice, &["--tokens", "1000"]);
    assert_eq!((result_of(alice.resume(&path_of(&spent), json!({}))), site.asked("step")), (json!("all"), 5));

    let bob = server.caller(&site.tenant("bob", &["--storage", "1"]));
    let old = path_of(&bob.run("log('a'.repeat(700e3))"));
    let full = bob.run("log('b'.repeat(700e3)); await agent('one'); return await agent('two')");
    assert_eq!((full["reason"].as_str(), site.asked("two")), (Some("quota"), 0));
    let full = path_of(&full);
    bob.post("/v1/runs", json!({"script": "return 1"})).is(429, "storage quota");
    bob.post(&format!("{full}/answer"), json!({"call": 1, "value": "more bytes"})).is(429, "storage quota");
    bob.send("DELETE", &old, "").is(204, "");
    assert_eq!((result_of(bob.resume(&full, json!({}))), site.asked("one")), (json!("re: two"), 1));
}

pub fn a_deleted_run_gives_back_all_its_storage(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let used = || alice.get("/v1/me")["tenant"]["used"]["storage"].as_u64().unwrap();
    let script = "for (const agentType of [undefined, 'human', undefined]) {
        log('x'.repeat(1e5))
        await agent('Go on?', {agentType})
    }";
    let run = path_of(&alice.run(script));
    alice.post(&format!("{run}/answer"), json!({"call": 1, "value": "yes"})).ok();
    result_of(alice.resume(&run, json!({})));
    wait_for("the text to count once", || (100_000..200_000).contains(&used()));
    alice.send("DELETE", &run, "").is(204, "");
    wait_for("the storage to be given back", || used() == 0);
}

pub fn a_resume_keeps_nothing_that_the_operator_took_away(site: &Site) {
    let (_server, alice) = site.serve_one(&["--models", "mock/large", "--allow", "write"]);
    let old = path_of(&alice.run("return 1"));
    site.set(&alice, &["--models", "mock/medium", "--allow", "none", "--calls-per-run", "1"]);
    let fork = alice.resume(&old, json!({"script": "await agent('one'); await agent('two')"}));
    let request = site.model.last();
    assert_eq!(json!([fork["reason"], request.body["model"]]), json!(["call_cap", "medium"]));
    assert!(!request.tools().contains(&"Write"));
}

pub fn a_tenant_is_advised_only_what_it_can_do(site: &Site) {
    let (_server, alice) = site.serve_one(&["--calls-per-run", "1"]);
    for script in ["await agent('one'); await agent('two')", "await agent('edit', {allowedTools: ['Write']})"] {
        let run = alice.run(script);
        let advice = run["error"].as_str().unwrap();
        assert!(advice.contains("operator") && !advice.contains("--"), "{advice}");
        assert_eq!(run["pause"]["needs"], json!({}));
    }
    let faults = "await tool('mcp__absent__tool', {}).catch((error) => log(error.message))
        await tool('Read', {file_path: '.env'})";
    site.project.write("data/tenants/alice/.env", "KEY=1");
    let journal = json!(alice.records(&path_of(&alice.run(faults)))).to_string();
    assert!(journal.contains("needs the grant secrets") && journal.contains("no tool named"), "{journal}");
    assert!(!journal.contains(" --") && !journal.contains("settings"), "{journal}");
}

pub fn a_quota_of_cost_suspends_runs_and_needs_a_price(site: &Site) {
    // Each answer costs five cents.
    let settings = site.project.read(site.project.home().join(".config/wfx/settings.toml"));
    site.project.settings(&format!("{settings}\n[prices.'mock/small']\ninput = 0\noutput = 10000"));
    let (_server, alice) = site.serve_one(&["--cost", "0.12", "--models", "mock/small,mock/unpriced"]);
    let unpriced = alice.post("/v1/runs", json!({"script": "await agent('x')", "model": "mock/unpriced"}));
    assert!(unpriced.text().contains("has no price"), "{}", unpriced.text());
    alice.post("/v1/runs", json!({"script": "return 1", "fallback_model": "mock/other"})).is(403, "only these models");

    let spent = alice.run("for (let i = 0; i < 5; i++) await agent(`step ${i}`); return 'all'");
    assert_eq!((&spent["reason"], &spent["cost"]["spent"]), (&json!("quota"), &json!(0.15)));
    alice.post("/v1/runs", json!({"script": "return 1"})).is(429, "quota of cost");
    wait_for("the total to be stored", || site.wfx(&["tenant", "list", "--json"]).json()[0]["used"]["cost"] == 0.15);
    site.set(&alice, &["--cost", "1"]);
    assert_eq!(alice.resume(&path_of(&spent), json!({"max_cost": 0.2}))["reason"], "cost");
    assert_eq!(
        (result_of(alice.resume(&path_of(&spent), json!({"max_cost": 1}))), site.asked("step")),
        (json!("all"), 5)
    );
}

pub fn use_is_charged_though_the_server_is_killed_at_once(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    alice.start("await agent('one'); await agent('two'); await agent('hold')");
    site.wait_until_asked("hold", 1);
    drop(server);
    let used = site.wfx(&["tenant", "list", "--json"]).json()[0]["used"].take();
    assert!(used["tokens"] == 30 && used["storage"].as_u64() > Some(1000), "{used}");
}

pub fn a_tenant_sees_its_use_finds_its_runs_and_frees_storage(site: &Site) {
    let (_server, alice) = site.serve_one(&["--storage", "2", "--allow", "write"]);
    let named = |name: &str, body: &str| alice.run(&format!("export const meta = {{name: '{name}'}}\n{body}"));
    named("Nightly audit", "return await agent('hi')");
    named("nightly build", "throw new Error('no')");
    let write = "await tool('Write', {file_path: 'out/big.txt', content: 'x'.repeat(1.2e6)})";
    let waiting = named("release", &format!("{write}; await agent('?', {{agentType: 'human'}})"));

    let found = |query: &str| -> Vec<_> {
        alice.get(&format!("/v1/runs?{query}"))["runs"]
            .as_array()
            .unwrap()
            .iter()
            .map(|run| run["name"].clone())
            .collect()
    };
    assert_eq!(found("q=NIGHTLY"), ["nightly build", "Nightly audit"]);
    assert_eq!(found("q=nightly&status=completed"), ["Nightly audit"]);
    assert_eq!(found(&format!("q={}", &waiting["run_id"].as_str().unwrap()[15..])), ["release"]);
    assert!(alice.get("/v1/runs?status=suspended")["runs"][0]["bytes"].as_u64() > Some(1_200_000));

    let quota = |name: &str| {
        alice.get("/v1/me")["quotas"].as_array().unwrap().iter().find(|quota| quota["name"] == name).unwrap().clone()
    };
    assert_eq!(quota("tokens"), json!({"name": "tokens", "used": 15, "limit": 100_000_000}));
    let storage = || quota("storage")["used"].as_u64().unwrap();
    wait_for("the files to count", || storage() > 2_400_000);
    alice.post("/v1/runs", json!({"script": "return 1"})).is(429, r#""quota":"storage""#);
    alice.send("DELETE", "/v1/files?path=../bob", "").is(400, "inside the workspace");
    alice.send("DELETE", "/v1/files?path=out", "").is(204, "");
    alice.send("DELETE", &path_of(&waiting), "").is(204, "");
    wait_for("the run, its file and its stored change to be freed", || storage() < 100_000);
    assert_eq!(result_of(alice.run("return 1")), 1);
}
