//! Requests generated from the OpenAPI document.

use std::process::{Command, Stdio};

use serde_json::Value;

use super::postgres::Postgres;
use super::site::Site;
use crate::support::Running;

fn finds_no_server_error(site: &Site) {
    let (token, server) = (site.tenant("alice", &[]), site.serve(&["--agent", "simulate"]));
    let alice = server.caller(&token);
    let checks = "not_a_server_error,status_code_conformance,content_type_conformance,response_schema_conformance";
    // Made-up ids find no run, so a second pass is given one that exists. The first deletes the runs that it lists.
    for known in [false, true] {
        let run = alice.run("await agent('one'); await agent('two', {label: 'two'})")["run_id"].take();
        let config = format!("[parameters]\nid = {run}\n[[operations]]\ninclude-method = 'DELETE'\nenabled = false");
        site.project.write("schemathesis.toml", if known { &config } else { "" });
        let mut command = Command::new("schemathesis");
        command.args(["run", &format!("http://{}/openapi.json", server.address), "--checks", checks]);
        command.args(["--header", &format!("Authorization: Bearer {token}"), "--seed", "1", "--max-examples", "20"]);
        command.args(["--phases", "examples,coverage,fuzzing", "--suppress-health-check", "all"]);
        command.args(["--request-timeout", "120"]).env("NO_PROXY", "127.0.0.1");
        let output = Running::of(command.current_dir(site.project.dir()).stdout(Stdio::piped())).finish();
        assert_eq!(output.code, 0, "{}", output.stdout);
    }
    let metrics = server.metrics();
    assert!(metrics.contains(r#"route="/v1/runs/{id}/details",status="200""#), "{metrics}");
    assert_eq!(server.said(r#""level":"ERROR""#), [Value::Null; 0]);
}

#[test]
#[ignore = "needs schemathesis: make test-full"]
fn schemathesis_finds_no_server_error_on_the_embedded_store() {
    finds_no_server_error(&Site::embedded());
}

#[test]
#[ignore = "needs schemathesis and PostgreSQL: make test-full"]
fn schemathesis_finds_no_server_error_on_postgres() {
    finds_no_server_error(&Site::on(&Postgres::start()));
}
