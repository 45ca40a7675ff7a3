//! A tenant's work queues or is refused when its share of the server's memory is used up, and a neighbour goes on.
#![cfg(target_os = "linux")]

use std::fs;
use std::io::Write;
use std::net::TcpStream;

use serde_json::json;

use super::http::{Caller, Open, path_of, result_of};
use super::site::{Server, Site};
use crate::support::wait_for;

const MIB: u64 = 256;

fn serve(site: &Site) -> (Server, Caller, Caller) {
    let server = site.serve(&["--memory", &MIB.to_string()]);
    let [greedy, quiet] = ["greedy", "quiet"].map(|name| server.caller(&site.tenant(name, &[])));
    (server, greedy, quiet)
}

/// The peak includes the program itself, and whatever compiling the runtime took.
#[track_caller]
fn stays_within_memory(server: &Server, quiet: &Caller) {
    assert_eq!(result_of(quiet.run("return await agent('hi')")), "re: hi");
    let peak = server.memory("VmHWM") - server.memory("RssFile");
    assert!(peak < MIB * 13 / 10, "the server held {peak} MiB");
}

#[test]
fn scripts_that_need_much_memory_queue_and_all_complete() {
    let site = Site::embedded();
    let (server, greedy, quiet) = serve(&site);
    let script = "const kept = new Uint8Array(48e6).fill(1); await agent('hold'); return kept.length";
    let runs: Vec<_> = (0..12).map(|_| greedy.start(script)).collect();
    site.wait_until_asked("hold", 12);
    stays_within_memory(&server, &quiet);
    site.release("hold");
    for run in &runs {
        assert_eq!(result_of(greedy.at_rest(run)), 48_000_000);
    }
    greedy.passes_audit(&runs[0]);
    assert_eq!(site.asked("hold"), 12);
    stays_within_memory(&server, &quiet);
}

#[test]
fn runs_whose_records_fill_the_share_are_suspended_and_can_be_resumed() {
    let site = Site::embedded();
    let (server, greedy, quiet) = serve(&site);
    let script = "const prompt = 'x'.repeat(1e6)
        await agent('hold first')
        for (let i = 0; i < 12; i++) await agent(prompt, {agentType: 'unknown'}).catch(() => {})
        await new Promise((go) => setTimeout(go, args))";
    let start = |_| path_of(&greedy.post("/v1/runs", json!({"script": script, "args": 36e5})).ok());
    let runs: Vec<_> = (0..12).map(start).collect();
    site.release("hold");
    let mut suspended = None;
    wait_for("a run to be suspended", || {
        suspended = runs.iter().find(|run| !greedy.is_live(run));
        suspended.is_some()
    });
    let summary = greedy.get(suspended.unwrap());
    assert!(summary["reason"] == "quota" && summary["error"].as_str().unwrap().contains("memory"), "{summary}");
    stays_within_memory(&server, &quiet);

    for run in &runs {
        greedy.send("POST", &format!("{run}/stop"), "");
    }
    wait_for("the memory to be freed", || server.metric("wfx_tenants_memory_bytes") < 8 << 20);
    let asked = site.asked("hold first");
    assert_eq!(greedy.post(&format!("{}/replay", suspended.unwrap()), json!({})).ok()["audit"]["finding"], json!(null));
    assert_eq!(greedy.resume(suspended.unwrap(), json!({"args": 0}))["status"], "completed");
    assert_eq!(site.asked("hold first"), asked);
}

fn is_answered(upload: &TcpStream) -> bool {
    upload.set_nonblocking(true).unwrap();
    let is_answered = upload.peek(&mut [0]).is_ok();
    upload.set_nonblocking(false).unwrap();
    is_answered
}

#[test]
fn unfinished_uploads_are_held_to_the_share() {
    let site = Site::embedded();
    let (server, greedy, quiet) = serve(&site);
    let head = greedy.head("POST", "/v1/runs", 6_000_000);
    let mut uploads: Vec<_> = (0..80).map(|_| greedy.write(head.as_bytes()).unwrap()).collect();
    // The server may take the uploads up in any order.
    let mut answered = None;
    wait_for("an upload to be refused", || {
        answered = uploads.iter().position(is_answered);
        answered.is_some()
    });
    let refused = Open::of(uploads.remove(answered.unwrap())).unwrap().finish().unwrap();
    refused.is(429, r#""quota":"memory""#);
    for upload in &mut uploads {
        _ = upload.write_all(&vec![b' '; 5_900_000]);
    }
    greedy.get("/v1/me");
    stays_within_memory(&server, &quiet);
    drop(uploads);
    wait_for("room for a run", || greedy.post("/v1/runs", json!({"script": "return 1"})).status == 200);
}

#[test]
fn a_run_that_queues_for_memory_can_be_stopped() {
    let site = Site::embedded();
    let (server, greedy, quiet) = serve(&site);
    let script = "const kept = new Uint8Array(48e6).fill(1); while (kept) {}";
    let runs: Vec<_> = (0..8).map(|_| greedy.start(script)).collect();
    stays_within_memory(&server, &quiet);
    for run in runs.iter().rev() {
        assert_eq!(greedy.post(&format!("{run}/stop"), json!({})).ok()["status"], "stopped");
    }
}

#[test]
fn a_takeover_waits_for_memory_and_is_not_blamed_for_that() {
    let site = Site::embedded();
    let token = site.tenant("large", &["--memory", "256"]);
    let server = site.serve(&[]);
    let run = server.caller(&token).start(
        "for (let i = 0; i < 16; i++) await agent(i + 'x'.repeat(4e6), {agentType: 'unknown'}).catch(() => {})
        return await agent('hold')",
    );
    site.wait_until_asked("hold", 1);
    drop(server);

    let server = site.serve(&["--memory", &MIB.to_string()]);
    wait_for("the takeover to wait", || !server.said("waits for memory").is_empty());
    // The queue is looked at again in this time, and must not have the run.
    std::thread::sleep(std::time::Duration::from_secs(3));
    assert_eq!(server.said("waits for memory").len(), 1, "{}", server.log());
    drop(server);

    site.release("hold");
    let server = site.serve(&[]);
    assert_eq!(result_of(server.caller(&token).at_rest(&run)), "re: hold");
}

#[test]
fn a_folder_of_any_depth_is_deleted_and_no_link_is_followed() {
    let site = Site::embedded();
    let (_server, alice) = site.serve_one(&["--allow", "write"]);
    site.project.write("kept/file", "kept").write("data/tenants/alice/out/deep/file", "");
    let out = site.project.dir().join("data/tenants/alice/out");
    std::os::unix::fs::symlink(site.project.dir().join("kept"), out.join("deep/link")).unwrap();
    for _ in 0..15_000 {
        fs::create_dir(out.join("next")).unwrap();
        fs::rename(out.join("deep"), out.join("next/deep")).unwrap();
        fs::rename(out.join("next"), out.join("deep")).unwrap();
    }
    alice.send("DELETE", "/v1/files?path=out/deep", "").is(204, "");
    assert_eq!((fs::read_dir(out).unwrap().count(), site.project.read("kept/file")), (0, "kept".into()));
}
