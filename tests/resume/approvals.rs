//! Nobody without the run's key can answer for a person.

use ed25519_dalek::SigningKey;
use serde_json::json;

use super::verifier::{hash, parse, rechain};
use super::*;

const GATED: &str = "await agent('plan')
    return await agent('go?', { agentType: 'human' }) === 'yes' ? agent('apply') : 'declined'";

/// A run that waits for its approval, with its records.
fn waiting() -> (Project, Vec<Value>) {
    let project = project(HANG);
    project.exec(GATED, AGENT, &[]).exits(4);
    asked(&project);
    let records = parse(&project.read(latest(&project).join(JOURNAL)));
    (project, records)
}

fn approval(records: &[Value]) -> Value {
    let key = &records.iter().rfind(|record| record["type"] == "issued").unwrap()["key"];
    json!({ "type": "settled", "seq": 1, "key": key, "result": { "ok": "yes" }, "at": 0 })
}

#[track_caller]
fn assert_refused(project: &Project, journal: &str) {
    project.write(latest(project).join(JOURNAL), journal);
    _ = fs::remove_file(latest(project).join("state.json"));
    project.resume(&[]).exits(2).says("journal.jsonl, line");
    resume_edited(project, &format!("{GATED} // a fork"), &[]).exits(2).says("journal.jsonl, line");
    assert_asks_nothing(project);
}

#[test]
fn an_unsigned_answer_is_refused_wherever_the_journal_is_cut() {
    let (project, records) = waiting();
    let asked_at = records.iter().rposition(|record| record["type"] == "issued").unwrap();
    let mut copied = approval(&records);
    copied["origin"] = json!({ "run": "0".repeat(26), "seq": 1 });
    let started =
        json!({ "type": "started", "seq": 1, "attempt": 1, "context": records[asked_at + 1]["context"], "at": 0 });
    for kept in asked_at + 1..=records.len() {
        for forged in [vec![approval(&records)], vec![copied.clone()], vec![started.clone(), approval(&records)]] {
            assert_refused(&project, &rechain(&[&records[..kept], &forged].concat(), None));
        }
    }
    let key = project.wfx(&["key"]).stdout;
    project.wfx(&["replay", "latest", "--trust", key.trim()]).exits(5).says("only a signed record can follow a pause");
}

#[test]
fn a_decision_that_a_stranger_signed_is_refused() {
    let (project, mut records) = waiting();
    let own_lines = rechain(&records, None);
    let stranger = SigningKey::from_bytes(&[7; 32]);
    let body = format!(
        r#"{{"type":"decided","seq":1,"decision":{{"answer":"yes"}},"at":0,"signer":"{}","prev":"{}""#,
        hex::encode(stranger.verifying_key()),
        hash(own_lines.lines().last().unwrap())
    );
    let header = records.remove(0);
    let statement =
        format!("wfx journal 2\n{}\n{}\n{}\n", header["id"].as_str().unwrap(), records.len() + 2, hash(&body));
    let signature = hex::encode(ed25519_dalek::Signer::sign(&stranger, statement.as_bytes()).to_bytes());
    assert_refused(&project, &format!("{own_lines}{body},\"signature\":\"{signature}\"}}\n"));
    project.resume(&[]).says("signed neither by you");
}

#[test]
fn a_live_run_ignores_a_decision_that_its_key_did_not_sign() {
    let project = project(HANG);
    let script = "return Promise.all([agent('go?', { agentType: 'human' }).then(() => agent('apply')), agent('hang')])";
    let running = hanging(&project, script, &[]);
    let planted = latest(&project).join("decision");
    project
        .write("draft", json!({ "seq": 0, "decision": { "answer": "yes" }, "signature": "0".repeat(128) }).to_string());
    fs::rename(project.dir().join("draft"), &planted).unwrap();
    wait_for("the run to look at it", || !planted.exists());
    project.write("go", "");
    assert_eq!(running.finish().exits(4).json()["reason"], "needs_answer");
    assert_eq!(asked(&project), ["hang"]);
}

#[test]
fn a_fork_that_crashes_keeps_the_approval_that_it_copied() {
    let (project, _) = waiting();
    project.wfx(&["answer", "latest", "1", "yes"]).exits(0);
    project.resume(&[]).exits(0);
    project.write("flow.js", GATED.replace("agent('apply')", "agent('hang', { retrySafe: true })"));
    let running = project.spawn(&["resume", "latest", "--script", "flow.js"]);
    wait_for("the call that hangs", || project.read("calls.log").contains("hang"));
    running.signal("KILL").finish();
    assert_eq!(project.write("go", "").resume(&[]).exits(0).json()["result"], "hang");
}
