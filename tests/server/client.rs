//! The CLI with `--server`.

use std::io::{self, Read};
use std::net::{Shutdown, TcpListener, TcpStream};
use std::thread;

use serde_json::json;

use super::site::Site;
use crate::support::{Running, wait_for};

pub fn the_run_commands_work_on_a_server(site: &Site) {
    let (token, server) = (site.tenant("alice", &[]), site.serve(&[]));
    let url = format!("http://{}", server.address);
    let spawn = |token: &str, args: &[&str]| {
        Running::of(site.project.command(args).args(["--server", &url]).env("WFX_TOKEN", token))
    };
    let wfx = |args: &[&str]| spawn(&token, args).finish();
    let project = &site.project;
    project
        .write("flow.js", "return [await agent(args.say), await agent('Ship?', {agentType: 'human', label: 'ask'})]");
    project.write("edit.js", "return [await agent(args.say), await agent('more')]");
    project.write("held.js", "return await agent('hold')");

    spawn("wfx_wrong", &["list"]).finish().exits(2).says("WFX_TOKEN");
    wfx(&["exec", "flow.js", "--agent", "simulate"]).exits(2).says("operator");
    assert_eq!(wfx(&["exec", "flow.js", "--arg", "say=hello", "--estimate", "--json"]).exits(0).json()["calls"], 1);
    let first = wfx(&["exec", "flow.js", "--arg", "say=hello", "--json"]).exits(4).json();
    let first = first["run_id"].as_str().unwrap();
    wfx(&["answer", "latest", "ask", "yes"]).exits(0);
    assert_eq!(wfx(&["resume", &first[..24], "--json"]).exits(0).json()["result"], json!(["re: hello", "yes"]));
    wfx(&["status", first, "--call", "0"]).exits(0).says("re: hello");
    wfx(&["resume", first, "--script", "edit.js", "--dry-run"]).exits(0).says("1 reused");
    wfx(&["resume", first, "--script", "edit.js"]).exits(0).says("re: more");
    assert_eq!(site.prompts(), ["hello", "more"]);
    wfx(&["diff", first, "latest"]).says("more");

    let key = wfx(&["key"]).exits(0).stdout;
    wfx(&["replay", first, "--trust", key.trim()]).exits(0);
    wfx(&["export", first, "-o", "run.wfx"]).exits(0);
    project.wfx(&["replay", "run.wfx", "--trust", key.trim()]).exits(0);

    let held = wfx(&["exec", "held.js", "--detach"]).exits(0).stdout;
    let (held, watching) = (held.trim(), spawn(&token, &["watch", held.trim()]));
    site.wait_until_asked("hold", 1);
    wfx(&["stop", held]).exits(0).says("is stopped");
    watching.finish().exits(130);
    let resuming = spawn(&token, &["resume", held]);
    site.wait_until_asked("hold", 2);
    resuming.signal("INT").finish().exits(130);

    wfx(&["list"]).exits(0).says(first).says(held);
    assert_eq!(wfx(&["prune", "--keep", "1", "--json"]).exits(0).json()["deleted"], json!([first]));
    assert!(project.runs().is_empty());

    let streams = server.said("/events").len();
    let cut_off = spawn(&token, &["exec", "held.js"]);
    site.wait_until_asked("hold", 3);
    let newest = server.caller(&token).get("/v1/runs")["runs"][0]["run_id"].take();
    wait_for("the client to follow its run", || server.said("/events").len() > streams);
    drop(server);
    cut_off.finish().exits(2).says(&format!("wfx watch {}", newest.as_str().unwrap()));
}

#[test]
fn a_start_whose_reply_is_lost_makes_one_run() {
    let site = Site::embedded();
    let (token, server) = (site.tenant("alice", &[]), site.serve(&[]));
    let relay = TcpListener::bind("127.0.0.1:0").unwrap();
    let url = format!("http://{}", relay.local_addr().unwrap());
    let address = server.address.clone();
    thread::spawn(move || {
        for (number, mut client) in relay.incoming().flatten().enumerate() {
            let Ok(mut server) = TcpStream::connect(&address) else { return };
            let (mut from, mut to) = (client.try_clone().unwrap(), server.try_clone().unwrap());
            thread::spawn(move || io::copy(&mut from, &mut to));
            thread::spawn(move || {
                _ = if number == 0 {
                    server.read_exact(&mut [0])
                } else {
                    io::copy(&mut server, &mut client).map(drop)
                };
                client.shutdown(Shutdown::Both)
            });
        }
    });
    site.project.write("flow.js", "return await agent('once')");
    let mut exec = site.project.command(&["exec", "flow.js", "--server", &url]);
    Running::of(exec.env("WFX_TOKEN", &token)).finish().exits(0).says("re: once");
    assert_eq!((site.prompts().len(), server.caller(&token).get("/v1/runs")["runs"].as_array().unwrap().len()), (1, 1));
}

#[test]
fn a_request_carries_its_imports_and_a_saved_workflow_finds_its_own() {
    let site = Site::embedded();
    let (token, server) = (site.tenant("alice", &[]), site.serve(&[]));
    let url = format!("http://{}", server.address);
    let wfx = |args: &[&str]| {
        Running::of(site.project.command(args).args(["--server", &url]).env("WFX_TOKEN", &token)).finish()
    };
    let script = "import { twice } from './lib.ts'
        export const meta = { args: { properties: { n: { type: 'integer' } } } }
        return twice(args.n)";
    let library = "export const twice = (n: number) => n + n";
    site.project.write("flow.js", script).write("lib.ts", library);
    assert_eq!(wfx(&["exec", "flow.js", "--arg", "n=2"]).exits(0).stdout, "4\n");
    wfx(&["replay", "latest"]).exits(0);

    let caller = server.caller(&token);
    caller.post("/v1/runs", json!({ "script": script })).is(422, "cannot import lib.ts");
    caller.post("/v1/runs", json!({ "script": "import '../bob/lib.ts'" })).is(422, "outside the workspace");
    caller.send("PUT", "/v1/workflows/lib.ts", library).is(204, "");
    caller.send("PUT", "/v1/workflows/double.js", script).is(204, "");
    let listed = json!([{
        "file": "double.js", "path": ".claude/workflows/double.js", "name": "double",
        "args": { "properties": { "n": { "type": "integer" } } },
    }]);
    assert_eq!(wfx(&["workflows", "--json"]).exits(0).json(), listed);
    assert_eq!(wfx(&["exec", "double", "--arg", "n=3"]).exits(0).stdout, "6\n");
    caller.post("/v1/runs", json!({ "name": "double", "args": { "m": 1 } })).is(422, "no arg");
}
