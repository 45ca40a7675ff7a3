//! What one tenant does with its runs.

use std::collections::HashSet;
use std::thread;

use serde_json::{Value, json};

use super::http::{path_of, result_of};
use super::site::Site;

pub fn one_idempotency_key_makes_one_run(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    let (once, body) = (alice.with("idempotency-key", "order-1"), json!({"script": "return await agent('pay')"}));
    let send = || once.post("/v1/runs?wait=true", body.clone()).ok();
    let at_once = thread::scope(|scope| [(); 6].map(|()| scope.spawn(send)).map(|thread| thread.join().unwrap()));
    let runs: HashSet<_> = at_once.iter().chain([&send()]).map(path_of).collect();
    assert_eq!((runs.len(), site.asked("pay")), (1, 1));
    at_once.into_iter().for_each(|summary| assert_eq!(result_of(summary), "re: pay"));
    once.post("/v1/runs", json!({"script": "return 2"})).is(422, "another body");

    let bob = server.caller(&site.tenant("bob", &[])).with("idempotency-key", "order-1");
    assert!(!runs.contains(&path_of(&bob.post("/v1/runs?wait=true", body.clone()).ok())));
    site.set(&alice, &["--runs", "0"]);
    assert!(runs.contains(&path_of(&send())), "a repeat needs no quota");
    assert_eq!(server.said(r#""level":"ERROR""#), [Value::Null; 0]);
}

pub fn pages_hold_each_run_once(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let id = |run: &Value| run["run_id"].as_str().unwrap().to_owned();
    let page = |query: &str| {
        let page = alice.get(&format!("/v1/runs?{query}"));
        (page["runs"].as_array().unwrap().iter().map(id).collect::<Vec<_>>(), page["next"].as_str().map(String::from))
    };
    assert_eq!(page(""), (vec![], None));
    let mut ids: Vec<_> = (0..6).map(|_| id(&alice.run("return 1"))).collect();
    ids.sort_by(|a, b| b.cmp(a));

    assert_eq!(page("limit=4"), (ids[..4].to_vec(), Some(ids[3].clone())));
    alice.run("return 'newer'");
    assert_eq!(page(&format!("limit=2&before={}", ids[3])), (ids[4..].to_vec(), None));
    assert_eq!(page(&format!("prefix={}", &ids[2][..25])).0, ids[2..3]);
    assert_eq!(page("prefix=%25").0, ids[..0]);
}

pub fn events_follow_a_run_and_go_on_from_the_last_id(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let run = alice.start("log('one\\n\\ndata: two'); log('x'.repeat(70000)); return await agent('hold')");
    let mut stream = alice.follow(&run);
    let mut events = Vec::new();
    for event in &mut stream {
        events.push(event);
        if events.last().unwrap().data["type"] == "started" {
            break;
        }
    }
    let seen = events.len();
    let second = alice.with("last-event-id", &seen.to_string()).follow(&run);
    site.release("hold");
    events.extend(stream);
    assert_eq!(second.collect::<Vec<_>>(), events[seen..]);

    let summary = events.pop().unwrap();
    assert_eq!((summary.name.as_deref(), result_of(summary.data)), (Some("summary"), json!("re: hold")));
    assert!(events.iter().zip(1..).all(|(event, line)| event.id == Some(line)));
    let logs: Vec<_> = events.iter().filter(|event| event.data["type"] == "log").map(|log| &log.data["text"]).collect();
    assert_eq!(logs, ["one\n\ndata: two", &"x".repeat(70000)]);
    assert_eq!(events.last().unwrap().data["type"], "ended");
}

pub fn a_run_is_stopped_answered_resumed_forked_audited_and_deleted(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let script = "const all = [await agent('first'), await agent('hold')]
        return [...all, await agent('Go on?', {agentType: 'human', label: 'ask'})]";
    let run = alice.start(script);
    let to = |action: &str| format!("{run}/{action}");
    let yes = json!({"call": "ask", "value": "yes"});
    site.wait_until_asked("hold", 1);
    alice.post(&to("resume"), json!({})).is(409, "is running");
    alice.post(&to("answer"), json!({"call": 1, "value": "x"})).is(422, "waits for nobody");
    alice.send("DELETE", &run, "").is(409, "is running");
    assert_eq!(alice.post(&to("stop"), json!({})).ok()["status"], "stopped");

    site.release("hold");
    assert_eq!(alice.resume(&run, json!({}))["reason"], "needs_answer");
    alice.post(&to("answer"), json!({"call": "ask"})).is(400, "exactly one");
    alice.post(&to("answer"), json!({"call": "nobody", "value": 1})).is(404, "no call");
    assert_eq!(alice.post(&to("answer"), yes).ok()["status"], "suspended");
    let done = alice.resume(&run, json!({}));
    assert_eq!((path_of(&done), result_of(done)), (run.clone(), json!(["re: first", "re: hold", "yes"])));
    assert_eq!(alice.get(&to("script"))["script"], script);
    assert_eq!(alice.get(&to("details"))["status"], "completed");
    alice.send("GET", &to("calls/0"), "").is(200, "re: first");

    let edit = json!({"script": "return [await agent('first'), await agent('new')]"});
    let preview = alice.post(&to("preview"), edit.clone()).ok();
    let reused = [0, 1].map(|call| &preview["calls"][call]["reused"]);
    assert_eq!(json!([preview["forks"], reused]), json!([true, [true, false]]));
    assert_eq!(site.asked("new"), 0);
    let fork = alice.resume(&run, edit);
    assert_ne!(path_of(&fork), run);
    assert_eq!((result_of(fork.clone()), site.asked("first")), (json!(["re: first", "re: new"]), 1));

    alice.passes_audit(&run);
    site.project.write("run.wfx", alice.send("GET", &to("bundle"), "").body);
    site.project.wfx(&["replay", "run.wfx", "--trust", alice.get("/v1/me")["key"].as_str().unwrap()]).exits(0);
    alice.send("DELETE", &run, "").is(204, "");
    alice.send("GET", &run, "").is(404, "no such run");
    alice.passes_audit(&path_of(&fork));
}

pub fn saved_workflows_run_by_name_and_as_children(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    alice.send("PUT", "/v1/workflows/double.js", "return args * 2").is(204, "");
    alice.send("PUT", "/v1/workflows/double.js", "return (").is(422, "double.js");
    alice.send("PUT", "/v1/workflows/..%2Fout.js", "return 1").is(400, "a-z");
    assert_eq!(alice.get("/v1/workflows")[0]["file"], "double.js");
    assert_eq!(result_of(alice.post("/v1/runs?wait=true", json!({"name": "double", "args": 4})).ok()), 8);
    assert_eq!(result_of(alice.run("return await workflow('double', 5)")), 10);
    alice.send("DELETE", "/v1/workflows/double.js", "").is(204, "");
    alice.post("/v1/runs", json!({"name": "double"})).is(404, "double");
}

pub fn a_live_run_takes_an_answer(site: &Site) {
    let (_server, alice) = site.serve_one(&[]);
    let run = alice.start("return Promise.all([agent('?', {agentType: 'human'}).then(agent), agent('hold')])");
    site.wait_until_asked("hold", 1);
    assert_eq!(alice.post(&format!("{run}/answer"), json!({"call": 0, "value": "yes"})).ok()["status"], "running");
    site.wait_until_asked("yes", 1);
    site.release("hold");
    assert_eq!(result_of(alice.at_rest(&run)), json!(["re: yes", "re: hold"]));
    alice.passes_audit(&run);
}

pub fn forks_share_a_transcript_until_the_last_is_deleted(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    site.project.write("data/tenants/alice/long.txt", "A line of a long file.\n".repeat(1000));
    let listed = || site.wfx(&["tenant", "list", "--json"]).json()[0]["used"]["storage"].as_i64().unwrap();
    let files = listed();
    let stored = || listed() - files;
    let script = "return (await agent('read long.txt')).length";
    let first = path_of(&alice.run(script));
    let transcript = alice.send("GET", &format!("{first}/transcripts/0-1.jsonl"), "").text();
    assert!(transcript.contains("A line of a long file."));
    let before = stored();
    let fork = path_of(&alice.resume(&first, json!({"script": format!("{script} + 1")})));
    assert!(stored() - before < before - transcript.len() as i64 + 2000);

    alice.send("DELETE", &first, "").is(204, "");
    alice.passes_audit(&fork);
    alice.send("GET", &format!("{fork}/calls/0"), "").is(200, "A line of a long file.");
    let token = site.wfx(&["tenant", "token", "alice"]).exits(0).stdout;
    let mut export = site.project.command(&["export", "latest", "-o", "run.wfx", "--server"]);
    crate::support::Running::of(export.arg(format!("http://{}", server.address)).env("WFX_TOKEN", token))
        .finish()
        .exits(0);
    site.project.wfx(&["replay", "run.wfx"]).exits(0);
    alice.send("DELETE", &fork, "").is(204, "");
    crate::support::wait_for("the storage to be given back", || stored() == 0);
}

pub fn only_what_changed_is_paid_for_and_an_approval_is_asked_about(site: &Site) {
    let write = |name: &str, text: &str| site.project.write(format!("data/tenants/alice/{name}"), text);
    write("a", "one").write("data/tenants/alice/b", "two");
    let (_server, alice) = site.serve_one(&[]);
    let body =
        json!({"script": "return await parallel([() => agent('read a'), () => agent('read b')])", "incremental": true});
    alice.post("/v1/runs?wait=true", body.clone()).ok();
    write("a", "three");
    let again = alice.post("/v1/runs?wait=true", body).ok();
    assert_eq!(again["calls"], json!({"total": 2, "live": 1, "reused": 1, "failed": 0}));
    assert!(result_of(again)[0].as_str().unwrap().contains("three"));

    let run = path_of(&alice.run("return await agent('Ship?', {agentType: 'human'})"));
    alice.post(&format!("{run}/answer"), json!({"call": 0, "value": "yes"})).ok();
    write("b", "four");
    let question = alice.post(&format!("{run}/resume"), json!({})).ok();
    assert_eq!(question["reason"], "workspace_changed");
    assert!(
        ["b changed", "keep_stale"].iter().all(|words| question["error"].as_str().unwrap().contains(words)),
        "{question}"
    );
    assert!(alice.post(&format!("{run}/preview"), json!({})).ok()["question"].as_str().unwrap().contains("b changed"));
    let kept = alice.resume(&run, json!({"keep_stale": true}));
    assert_eq!(json!([kept["result"], kept["kept_stale"]]), json!(["yes", true]));
}
