//! Schemas that would take too much work to compile or to check against.

use serde_json::json;

use super::{Rig, result};
use crate::support::model::Reply;

#[test]
fn a_schema_that_cannot_be_compiled_fails_its_call_before_a_model_is_asked() {
    let rig = Rig::new([Reply::text("ok")]);
    let script = r"return [await agent('x', {schema: {pattern: '\\p{L}{2000}'}}), await agent('y')]";
    let output = rig.exec(script, &[]).exits(3).says("very large repeat");
    assert_eq!(output.json()["result"], json!([null, "ok"]));
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn an_answer_that_is_too_costly_to_check_fails_its_call_and_is_not_asked_for_again() {
    let rig = Rig::new([Reply::text(json!("ab".repeat(100_000)).to_string())]);
    rig.exec("return await agent('x', {schema: {pattern: '(a|b)*a(a|b){5000}c'}})", &[]).exits(3).says("limit on work");
    assert_eq!(rig.model.requests().len(), 1);
}

#[test]
fn calls_that_each_have_their_own_large_patterns_are_all_answered() {
    let rig = Rig::new([Reply::text(json!("é".repeat(20)).to_string())]);
    let script = r"const schema = (n) => ({anyOf: [0, 1].map((k) => ({pattern: `\\p{L}{20}|${n}-${k}`}))})
        const answers = await Promise.all([0, 1, 2, 3, 4, 5].map((n) => agent('x', {schema: schema(n)})))
        return answers.map((answer) => answer.length)";
    assert_eq!(result(rig.exec(script, &[])), json!(vec![20; 6]));
}
