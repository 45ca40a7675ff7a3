//! Requests that must be refused.

use std::io::Read;

use serde_json::json;

use super::http::{Caller, Open, path_of, result_of};
use super::site::Site;

pub fn oversized_malformed_nested_and_slow_requests_are_refused(site: &Site) {
    let (server, alice) = site.serve_one(&[]);
    let mut slow_head = alice.write(b"POST /v1/runs HTTP/1.1\r\nhost: ").unwrap();
    let slow_body = alice.write((alice.head("POST", "/v1/runs", 100) + "{").as_bytes()).unwrap();

    let status = |text: &[u8]| Open::of(alice.write(text).unwrap()).unwrap().status;
    assert_eq!(status(alice.head("POST", "/v1/runs", 1 << 30).as_bytes()), 413, "with no byte of the body sent");
    assert_eq!(status(Caller::at(&server.address).head("POST", "/v1/runs", 1 << 20).as_bytes()), 401);
    assert_eq!(status(alice.with("padding", &"x".repeat(64 << 10)).head("GET", "/v1/runs", 0).as_bytes()), 431);
    assert_eq!(status(b"\x16\x03\x01 not HTTP\r\n\r\n"), 400);
    let chunk = format!("100000\r\n{}\r\n", " ".repeat(1 << 20));
    let chunked = format!("POST /v1/runs HTTP/1.1\r\n{}transfer-encoding: chunked\r\n\r\n", alice.headers);
    assert_eq!(status((chunked + &chunk.repeat(7)).as_bytes()), 413);

    let nested = format!(r#"{{"script": "return 1", "args": {}{}}}"#, "[".repeat(100_000), "]".repeat(100_000));
    let bodies: [(&[u8], _); 8] = [
        (nested.as_bytes(), "nested"),
        (b"{\"script\": ", "EOF"),
        (b"[]", "JSON object"),
        (b"{\"script\": \"\xff\"}", "UTF-8"),
        (b"{\"script\": 1}", "expected a string"),
        (b"{}", "either"),
        (br#"{"script": "return 1", "name": "x"}"#, "either"),
        (br#"{"script": "return 1", "budget": -1}"#, "expected u64"),
    ];
    bodies.into_iter().for_each(|(body, why)| alice.send("POST", "/v1/runs", body).is(400, why));
    for (script, why) in [("return (".into(), "script.js"), (" ".repeat(1 << 20) + "1", "limit")] {
        alice.post("/v1/runs", json!({"script": script})).is(422, why);
    }
    alice.post("/v1/runs", json!({"script": "return 1", "concurrency": 0})).is(422, "at least 1");
    alice.with("idempotency-key", &"k".repeat(256)).post("/v1/runs", json!({"script": "return 1"})).is(400, "255");
    alice.send("GET", "/v1/runs?limit=many", "").is(400, "limit");
    alice.send("GET", "/v1/runs/%00", "").is(404, "no such run");
    alice.send("PATCH", "/v1/runs", "").is(405, "method");
    assert_eq!(alice.get("/v1/runs")["runs"], json!([]));

    assert!(alice.post("/v1/runs", json!({"name": "x".repeat(1 << 20)})).body.len() < 20_000);
    let preview = path_of(&alice.run("await agent('hi')")) + "/preview";
    alice.post(&preview, json!({"redo": vec!["0"; 1000]})).ok();
    alice.post(&preview, json!({"redo": vec!["0"; 1001]})).is(400, "at most 1000");

    let saved_on_windows = "\u{feff}{\r\n\"script\": \"return args\",\r\n\"args\": [1,\r\n2]\r\n}\r\n";
    assert_eq!(result_of(alice.send("POST", "/v1/runs?wait=true", saved_on_windows).ok()), json!([1, 2]));

    assert_eq!(Open::of(slow_body).unwrap().status, 408);
    slow_head.read_to_end(&mut Vec::new()).expect("the server hangs up");
}
