//! Accepted runs outlive their server.

use rustix::process::Signal;
use serde_json::json;

use super::http::{path_of, result_of};
use super::site::{SHORT_LEASE, Site};
use crate::support::{Running, wait_for};

const THREE_CALLS: &str = "return [await agent('first'), await agent('hold'), await agent('last')]";

pub fn accepted_runs_go_on_after_a_kill(site: &Site) {
    let (token, server) = (site.tenant("alice", &[]), site.serve(&SHORT_LEASE));
    let alice = server.caller(&token);
    let waiting = path_of(&alice.run("return await agent('?', {agentType: 'human'})"));
    let (journal, runs) = (alice.records(&waiting), [(); 3].map(|()| alice.start(THREE_CALLS)));
    site.wait_until_asked("hold", 3);
    let just_accepted = alice.start("return await agent('hold briefly')");
    drop(server);

    site.release("hold");
    let server = site.serve(&[]);
    let alice = server.caller(&token);
    for run in &runs {
        assert_eq!(result_of(alice.at_rest(run)), json!(["re: first", "re: hold", "re: last"]));
        alice.passes_audit(run);
    }
    assert_eq!(result_of(alice.at_rest(&just_accepted)), "re: hold briefly");
    assert_eq!((site.asked("first"), site.asked("last")), (3, 3));
    assert_eq!(alice.records(&waiting), journal, "a run at rest is left alone");
}

pub fn a_shutdown_lets_calls_end_and_hands_runs_over(site: &Site) {
    // The test would give up long before this lease ran out.
    let lease = ["--lease", "600000"];
    let (token, mut server) = (site.tenant("alice", &[]), site.serve(&[lease, ["--grace", "600000"]].concat()));
    let run = server.caller(&token).start(THREE_CALLS);
    site.wait_until_asked("hold", 1);
    server.signal(Signal::TERM);
    wait_for("the shutdown to begin", || !server.said("shutting down").is_empty());
    site.release("hold");
    server.ends_well();
    assert_eq!(site.prompts(), ["first", "hold"]);

    let mut server = site.serve(&[lease, ["--grace", "0"]].concat());
    assert_eq!(result_of(server.caller(&token).at_rest(&run)), json!(["re: first", "re: hold", "re: last"]));
    assert_eq!(site.prompts(), ["first", "hold", "last"]);
    assert_eq!(server.metric("wfx_runs_recovered_total"), 1);

    let slow = server.caller(&token).start("await new Promise((go) => setTimeout(go, 36e5))");
    server.signal(Signal::TERM);
    server.ends_well();
    let server = site.serve(&lease);
    assert_eq!(server.caller(&token).post(&format!("{slow}/stop"), json!({})).ok()["status"], "stopped");
}

pub fn the_tenant_whose_runs_keep_crashing_the_server_is_set_aside_alone(site: &Site) {
    let [bad, good] = ["bad", "good"].map(|name| site.tenant(name, &[]));
    let mut server = site.serve(&SHORT_LEASE);
    let innocent = server.caller(&good).start("return await agent('hold innocent')");
    let poison = [(); 2].map(|()| server.caller(&bad).start("return await agent('hold poison')"));
    site.wait_until_asked("hold", 3);

    // The server dies whenever the bad tenant's calls go out.
    for crashes in 1.. {
        assert!(crashes <= 4, "it is never set aside");
        drop(server);
        let asked = site.asked("hold poison");
        server = site.serve(&SHORT_LEASE);
        if crashes <= 2 {
            site.wait_until_asked("hold innocent", crashes + 1);
        }
        if crashes == 2 {
            assert_eq!(site.asked("hold poison"), asked, "the suspect did not wait for its neighbour");
            site.release("hold innocent");
        }
        let is_aside = || poison.iter().all(|run| !server.caller(&bad).is_live(run));
        wait_for("the runs' fate", || site.asked("hold poison") == asked + 2 || is_aside());
        if is_aside() {
            break;
        }
    }
    assert_eq!(result_of(server.caller(&good).at_rest(&innocent)), "re: hold innocent");
    assert_eq!(site.asked("hold innocent"), 3);

    let (bad, poison) = (server.caller(&bad), &poison[0]);
    let aside = bad.get(poison);
    assert!(aside["status"] == "interrupted" && aside["error"].as_str().unwrap().contains("set aside"), "{aside}");
    let answered = bad.post(&format!("{poison}/answer"), json!({"call": 0, "retry": true})).ok();
    assert_eq!((&answered["error"], bad.is_live(poison)), (&aside["error"], false));
    site.release("hold poison");
    assert_eq!(result_of(bad.resume(poison, json!({}))), "re: hold poison");
}

pub fn a_tenant_that_held_much_memory_at_a_crash_waits_for_the_others(site: &Site) {
    let [large, small] = ["large", "small"].map(|name| site.tenant(name, &["--memory", "256"]));
    let server = site.serve(&SHORT_LEASE);
    server.caller(&small).start("return await agent('hold small')");
    server.caller(&large).start(
        "const kept = new ArrayBuffer(100e6)
        agent('hold large')
        while (kept) await new Promise((go) => setTimeout(go, 100))",
    );
    site.wait_until_asked("hold", 2);
    wait_for("the holding to be recorded", || !server.said("holds much memory").is_empty());
    drop(server);

    let _server = site.serve(&SHORT_LEASE);
    site.wait_until_asked("hold small", 2);
    assert_eq!(site.asked("hold large"), 1);
    site.release("hold small");
    site.wait_until_asked("hold large", 2);
}

pub fn a_takeover_under_new_limits_forks_once(site: &Site) {
    let (token, server) = (site.tenant("alice", &[]), site.serve(&SHORT_LEASE));
    let old = server.caller(&token).start(THREE_CALLS);
    site.wait_until_asked("hold", 1);
    drop(server);
    site.wfx(&["tenant", "set", "alice", "--memory", "32"]).exits(0);
    site.release("hold");

    let server = site.serve(&[]);
    let alice = server.caller(&token);
    let why = alice.at_rest(&old)["error"].take();
    let fork = format!("/v1/runs/{}", why.as_str().unwrap().split_once("went on as run ").unwrap().1);
    assert_eq!(result_of(alice.at_rest(&fork)), json!(["re: first", "re: hold", "re: last"]));
    assert_eq!(site.prompts(), ["first", "hold", "hold", "last"]);

    // Going on with the old run would pay for the fork's calls again.
    alice.post(&format!("{old}/answer"), json!({"call": 1, "retry": true})).is(422, "went on as run");
    assert!(!alice.is_live(&old));
    assert_eq!(alice.post(&format!("{old}/replay"), json!({})).ok()["audit"]["finding"], json!(null));
    let runs = alice.get("/v1/runs")["runs"].take();
    assert_eq!(runs.as_array().unwrap().len(), 2);
    for view in [&runs[1], &alice.get(&format!("{old}/details"))] {
        assert_eq!((&view["error"], view["continued_as"].as_str()), (&why, fork.strip_prefix("/v1/runs/")));
    }
    let mut status = site.project.command(&["status", &old["/v1/runs/".len()..], "--server"]);
    let status = Running::of(status.arg(format!("http://{}", server.address)).env("WFX_TOKEN", &token));
    status.finish().exits(0).says("went on as run");
}

pub fn a_shutdown_does_not_let_a_timeout_beat_the_call_that_it_held_back(site: &Site) {
    let script = "const work = agent('hold first').then(() => agent('second'))
        const timeout = agent('hold the timer').then(() => new Promise((go) => setTimeout(go, 3000, 'too slow')))
        agent('hold the server')
        return Promise.race([work, timeout])";
    let (token, mut server) = (site.tenant("alice", &[]), site.serve(&["--grace", "600000"]));
    let run = server.caller(&token).start(script);
    site.wait_until_asked("hold", 3);
    server.signal(Signal::TERM);
    wait_for("the shutdown to begin", || !server.said("shutting down").is_empty());
    site.release("hold first");
    site.release("hold the timer");
    // The timer comes due while the last call keeps the old server alive.
    std::thread::sleep(std::time::Duration::from_millis(3500));
    site.release("hold");
    server.ends_well();
    let server = site.serve(&[]);
    assert_eq!(result_of(server.caller(&token).at_rest(&run)), "re: second");
}

pub fn a_timer_keeps_its_deadline_through_restarts(site: &Site) {
    let (token, mut server) = (site.tenant("alice", &[]), site.serve(&[]));
    let run = server.caller(&token).start("return new Promise((go) => setTimeout(go, 4000, 'rang'))");
    // No server lives as long as the timer.
    for _ in 0..10 {
        std::thread::sleep(std::time::Duration::from_millis(1200));
        if server.caller(&token).get(&run)["result"] == "rang" {
            return;
        }
        server.signal(Signal::TERM);
        server.ends_well();
        server = site.serve(&[]);
    }
    panic!("the timer never fired");
}
