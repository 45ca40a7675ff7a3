//! What a tenant, or someone with no token, can and cannot reach.

use serde_json::{Value, json};

use super::http::{Caller, path_of, result_of};
use super::site::Site;
use crate::support::wait_for;

/// The method and path of every route in the server's own description.
fn routes(anyone: &Caller) -> Vec<(String, String)> {
    let document = anyone.get("/openapi.json");
    let paths = document["paths"].as_object().unwrap().iter();
    let methods = |(path, methods): (&String, &Value)| {
        methods.as_object().unwrap().keys().map(|method| (method.to_uppercase(), path.clone())).collect::<Vec<_>>()
    };
    paths.flat_map(methods).collect()
}

pub fn no_route_tells_a_stranger_anything(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    let (bob, nobody) = (server.caller(&site.tenant("bob", &[])), Caller::at(&server.address));
    alice.send("PUT", "/v1/workflows/plan.js", "export const meta = {name: 'secret'}\nreturn 'secret'").is(204, "");
    let live = alice.start("return await agent('hold secret')");
    let waiting = path_of(&alice.run("return await agent('secret?', {agentType: 'human'})"));
    let journal = alice.records(&waiting);
    site.wait_until_asked("hold", 1);

    let routes = routes(&nobody);
    assert!(routes.len() >= 19, "{routes:?}");
    for (method, route) in routes {
        let body = match route.rsplit('/').next().unwrap() {
            "answer" => r#"{"call": 0, "value": "bob's"}"#,
            "resume" | "preview" => r#"{"script": "return 1"}"#,
            "runs" => r#"{"name": "plan"}"#,
            _ => "",
        };
        let ask = |caller: &Caller, run: &str| {
            let path = route
                .replace("/v1/runs/{id}", run)
                .replace("{call}", "0")
                .replace("{file}", "plan.js")
                .replace("{name}", "0-1.jsonl");
            assert!(!path.contains('{'), "give {path} its parameters");
            caller.send(&method, &path, body)
        };
        for run in [&live, &waiting] {
            ask(&nobody, run).is(401, "valid token");
            ask(&server.caller("wfx_guess"), run).is(401, "valid token");
            let response = ask(&bob, run);
            let text = response.text();
            assert!(["secret", "alice", &run[9..]].iter().all(|word| !text.contains(word)), "{route}: {text}");
            if route.contains("{id}") {
                assert_eq!(response, ask(&bob, "/v1/runs/01k00000000000000000000000"), "{method} {route}");
                response.is(404, "no such run");
            }
        }
    }

    assert_eq!(alice.records(&waiting), journal);
    assert_eq!(result_of(alice.post("/v1/runs?wait=true", json!({"name": "plan"})).ok()), "secret");
    site.release("hold");
    assert_eq!(result_of(alice.at_rest(&live)), "re: hold secret");
}

pub fn a_tenant_reaches_nothing_of_the_host_or_of_another(site: &Site) {
    let project = &site.project;
    project.write("data/tenants/bob/flow.js", "return 'secret'");
    project.write("data/tenants/alice/own.txt", "hers").write("data/note.txt", "secret");
    project.write(project.home().join(".claude/workflows/operators.js"), "return 'secret'");
    let settings = project.read(project.home().join(".config/wfx/settings.toml"));
    project.settings(&(settings + "\n[routes]\ndeploy = 'echo secret'"));
    let (_server, alice) = site.serve_one(&[]);

    for field in ["agent", "backend", "allow", "grants", "workspace", "base_url", "limits"] {
        alice.post("/v1/runs", json!({"script": "return 1", field: "x"})).is(400, "unknown field");
    }
    alice.post("/v1/runs", json!({"path": "own.txt"})).is(400, "either");
    alice.post("/v1/runs", json!({"script": "return 1", "file": "../x.js"})).is(400, "no folder");
    for name in ["operators", "../../../bob/flow.js"] {
        alice.post("/v1/runs", json!({"name": name})).is(404, "no file or saved workflow");
    }

    let summary = alice.run(
        "const tries = [
          () => agent('read own.txt'),
          () => agent('read ../bob/flow.js'),
          () => agent('read ../../note.txt'),
          () => agent('read own.txt', {isolation: 'worktree'}),
          () => agent('go', {agentType: 'deploy'}),
          () => workflow({scriptPath: '../bob/flow.js'}),
          () => workflow('operators'),
        ]
        return await Promise.all(tries.map((attempt) => attempt().catch((error) => error.message)))",
    );
    let run = path_of(&summary);
    let said = result_of(summary);
    assert!(
        said[0].as_str().unwrap().contains("hers") && said[3].as_str().unwrap().contains("not available"),
        "{said}"
    );
    let host = project.dir().parent().unwrap().display().to_string();
    for view in ["", "/details", "/events", "/calls/1"] {
        let text = alice.send("GET", &format!("{run}{view}"), "").text();
        assert!(["secret", &host, &site.model.address].iter().all(|word| !text.contains(word)), "{view}: {text}");
    }
}

pub fn a_revoked_token_opens_nothing_and_no_token_is_ever_shown(site: &Site) {
    let (old, server) = (site.tenant("alice", &[]), site.serve(&[]));
    let new = site.wfx(&["tenant", "token", "alice"]).exits(0).stdout.trim().to_owned();
    let (before, after) = (server.caller(&old), server.caller(&new));
    let run = before.start("return await agent('hold')");
    let stream = before.follow(&run);

    site.wfx(&["tenant", "revoke", "alice", &old]).exits(0).says("revoked 1 token");
    wait_for("the revocation", || before.send("GET", &run, "").status == 401);
    assert!(stream.into_iter().all(|event| event.name.is_none()), "its open stream ends");
    site.release("hold");
    assert_eq!(result_of(after.at_rest(&run)), "re: hold");
    after.send("GET", &format!("/v1/runs/{new}?token={new}"), "").is(404, "");

    let (metrics, listed) = (server.metrics(), site.wfx(&["tenant", "list", "--json"]).exits(0));
    assert!(metrics.contains(r#"wfx_http_requests_total{route="/v1/runs",status="200"} 1"#), "{metrics}");
    assert!(!metrics.contains("alice") && !metrics.contains(&run[9..]));
    let stored = ["wfx.db", "wfx.db-wal"].map(|file| std::fs::read(site.project.dir().join("data").join(file)));
    let stored = String::from_utf8_lossy(&stored.map(Result::unwrap_or_default).concat()).into_owned();
    for text in [&metrics, &server.log(), &listed.stdout, &stored] {
        assert!(!text.contains(&old[4..]) && !text.contains(&new[4..]));
    }

    site.wfx(&["tenant", "revoke", "alice", listed.json()[0]["token_ids"][0].as_str().unwrap()]).exits(0);
    wait_for("the revocation by id", || after.send("GET", &run, "").status == 401);
}

pub fn a_tenant_has_only_its_own_models_and_grants(site: &Site) {
    let (server, alice) = site.serve_one(&["--models", "mock/medium,mock/large"]);
    let bob = server.caller(&site.tenant("bob", &[]));
    let model_of = |caller: &Caller, of_run: Option<&str>, of_call: &str| {
        let body = json!({"script": "await agent('hi', {model: args})", "args": of_call, "model": of_run});
        result_of(caller.post("/v1/runs?wait=true", body).ok());
        site.model.last().body["model"].clone()
    };
    assert_eq!(model_of(&alice, None, ""), "medium");
    assert_eq!(model_of(&alice, Some("mock/large"), ""), "large");
    assert_eq!(model_of(&alice, None, "mock/large"), "large");
    assert_eq!(model_of(&alice, None, "mock/huge"), "medium");
    assert_eq!(model_of(&bob, None, "mock/large"), "small");
    alice.post("/v1/runs", json!({"script": "return 1", "model": "mock/small"})).is(403, "mock/medium, mock/large");
    bob.post("/v1/runs", json!({"script": "return 1", "model": "mock/large"})).is(403, "mock/small");

    let granted = |tool: &&str| matches!(*tool, "Write" | "Edit" | "Bash" | "WebFetch");
    assert!(site.model.last().tools().contains(&"Read") && !site.model.last().tools().iter().any(granted));
    let wants = alice.run("return await agent('write', {allowedTools: ['Write']})");
    assert_eq!((wants["reason"].as_str(), site.asked("write")), (Some("needs_grant"), 0));
    site.set(&alice, &["--allow", "write"]);
    assert_eq!(result_of(alice.resume(&path_of(&wants), json!({}))), "re: write");
    assert!(site.model.last().tools().contains(&"Write"));
}

pub fn a_tenant_is_given_nothing_of_the_operators_own(site: &Site) {
    let project = &site.project;
    project.write(project.home().join(".claude/CLAUDE.md"), "OPERATORS").write("CLAUDE.md", "OPERATORS");
    project.write(".git/HEAD", "ref: refs/heads/main\n");
    for grant in ["all", "github,net"] {
        site.wfx(&["tenant", "add", "mallory", "--allow", grant]).exits(2).says("no tenant can have them");
    }
    let (_server, alice) = site.serve_one(&["--allow", "secrets"]);
    for rule in ["FIRST-RULE", "SECOND-RULE"] {
        project.write("data/tenants/alice/CLAUDE.md", rule);
        result_of(alice.run("return await agent('hi')"));
        assert!(site.model.last().has(rule) && !site.model.last().has("OPERATORS"));
    }
    let steps = "const read = (file_path) => tool('Read', {file_path}).catch((error) => error.code)
        return [await read('CLAUDE.md'), await read('../../wfx.db'), await read('../absent/../alice/CLAUDE.md')]";
    assert_eq!(result_of(alice.run(steps)), json!(["SECOND-RULE", "policy_denied", "SECOND-RULE"]));
    site.set(&alice, &["--allow", "none"]);
    assert_eq!(alice.run("await tool('Bash', {command: 'git log'})")["reason"], "needs_grant");
}

#[test]
fn a_definition_that_is_added_later_is_found() {
    let site = Site::embedded();
    let (_server, alice) = site.serve_one(&[]);
    let script = "return await agent('hi', {agentType: 'poet'}).catch(() => 'unknown')";
    assert_eq!(result_of(alice.run(script)), "unknown");
    site.project
        .write("data/tenants/alice/.claude/agents/poet.md", "---\nname: poet\ndescription: Rhymes\n---\nRhyme.");
    assert_eq!(result_of(alice.run(script)), "re: hi");
}
