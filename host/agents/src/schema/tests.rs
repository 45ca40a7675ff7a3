use serde_json::json;

use super::*;

fn parse(schema: &Value) -> Result<Arc<Schema>, String> {
    Schemas::default().parse(&Json::of(schema))
}

fn compile(schema: Value) -> Result<Arc<Schema>, String> {
    Schemas::default().get(&Json::of(&schema))
}

fn check(schema: Value, answer: impl ToString) -> Result<Json, String> {
    compile(schema).unwrap().check(&answer.to_string())
}

fn nested_arrays(depth: usize, innermost: &str) -> String {
    format!("{}{innermost}{}", "[".repeat(depth), "]".repeat(depth))
}

#[test]
fn errors_name_their_paths() {
    let errors =
        check(json!({"properties": {"n": {"type": "integer"}}, "required": ["m"]}), r#"{"n": "1"}"#).unwrap_err();
    assert!(errors.contains("/n: \"1\" is not of type \"integer\"") && errors.contains("\"m\""), "{errors}");
}

#[test]
fn a_fenced_answer_keeps_its_spelling() {
    let answer = check(json!({"type": "object"}), "Here:\n```json\n{\"z\":1.50,\"a\":\"```\"}\n```\n").unwrap();
    assert_eq!(answer.as_str(), "{\"z\":1.50,\"a\":\"```\"}");
}

#[test]
fn a_draft_7_tuple_is_understood() {
    let schema = compile(json!({"items": [{"type": "string"}]})).unwrap();
    assert!(schema.check("[\"a\", 1]").is_ok() && schema.check("[1]").is_err());
}

#[test]
fn a_plainly_invalid_schema_is_refused_without_compiling() {
    for schema in [
        json!({"type": "strng"}),
        json!("object"),
        json!({"$ref": "other.json"}),
        json!({"$ref": "#/$defs/a", "$defs": {"a": {"$id": "a"}}}),
        json!({"pattern": "(a+)\\1"}),
        json!({"pattern": "^(?!a)"}),
        json!({"pattern": "(a"}),
        json!({"pattern": "a".repeat(MAX_BYTES / 2)}),
        json!({"pattern": "\\cA".repeat(10_000)}),
        json!({"pattern": format!("(?i){}", "\\p{Any}".repeat(4000))}),
    ] {
        assert!(parse(&schema).is_err_and(|why| why.starts_with("invalid schema")), "{schema}");
    }
}

#[test]
fn a_field_named_pattern_in_an_example_is_not_taken_for_a_pattern() {
    let schema = json!({"properties": {"pattern": {"type": "string"}}, "examples": [{"pattern": "^(?!a)("}]});
    assert!(check(schema, json!({"pattern": "*.rs"})).is_ok());
}

#[test]
fn parsing_compiles_nothing() {
    let schema = parse(&json!({"pattern": "\\p{L}{20}"})).unwrap();
    assert!(schema.compiled.get().is_none());
}

#[test]
fn a_schema_that_doubles_at_each_reference_is_not_compiled() {
    let mut definitions = json!({"d40": {}});
    for n in 0..40 {
        let next = json!({"$ref": format!("#/$defs/d{}", n + 1)});
        definitions[format!("d{n}")] = json!({"allOf": [next, next]});
    }
    assert!(compile(json!({"$ref": "#/$defs/d0", "$defs": definitions})).is_err_and(|why| why.contains("written out")));
}

#[test]
fn the_patterns_of_a_schema_share_their_memory() {
    let large = "\\p{L}{20}";
    assert!(compile(json!({"pattern": large})).is_ok());
    let many: Vec<_> = (0..128).map(|n| json!({"pattern": format!("{large}{n}")})).collect();
    assert!(compile(json!({"anyOf": many})).is_err_and(|why| why.contains("very large repeat")));
}

/// These would never end if the validator did not remember results in the way that `work` counts on.
#[test]
fn a_deep_answer_to_a_schema_that_branches_at_each_level_is_checked() {
    let itself = json!({"$ref": "#"});
    for schema in [
        json!({"type": "array", "items": {"allOf": [itself, itself]}}),
        json!({"type": "array", "oneOf": [{"items": itself}, {"items": itself, "contains": false}]}),
        json!({"type": "array", "anyOf": [{"items": itself}, {"contains": itself}], "unevaluatedItems": false}),
    ] {
        assert!(check(schema.clone(), nested_arrays(100, "")).is_ok(), "{schema}");
        assert!(check(schema, nested_arrays(100, "1")).is_err_and(|why| why.contains("does not fit")));
    }
}

#[test]
fn a_large_ordinary_answer_is_checked() {
    let name = json!({"type": "string", "pattern": "^[a-z]{1,64}$"});
    let item = json!({"properties": {"name": name, "level": {"enum": ["low", "high"]}}, "required": ["name"]});
    let mut answer = vec![json!({"name": "birch", "level": "low"}); 10_000];
    assert!(check(json!({"items": item}), json!(answer)).is_ok());
    answer[9000]["level"] = "none".into();
    assert!(check(json!({"items": item}), json!(answer)).is_err_and(|why| why.starts_with("/9000/level")));
}

#[test]
fn a_check_that_could_run_away_is_not_started() {
    let choices: Vec<_> = (0..5000).map(|n| json!({"const": [n, "x".repeat(16)]})).collect();
    let unevaluated = (0..40).fold(json!({}), |inner, _| json!({"anyOf": [inner], "unevaluatedProperties": false}));
    let long_chain = (0..40).fold(json!({"items": {"$ref": "#"}}), |inner, _| json!({"allOf": [inner]}));
    for (schema, answer) in [
        (json!({"items": {"not": {"anyOf": choices}}}), json!(vec![1; 100_000]).to_string()),
        (json!({"pattern": "(a|b)*a(a|b){5000}c"}), json!("ab".repeat(500_000)).to_string()),
        (json!({"$ref": "#"}), "1".into()),
        (unevaluated, "{}".into()),
        (long_chain, nested_arrays(100, "")),
    ] {
        assert_eq!(check(schema, answer).unwrap_err(), TOO_COSTLY);
    }
}

#[test]
fn the_deepest_check_that_is_allowed_fits_a_threads_stack() {
    let chain =
        (0..9).fold(json!({"items": {"$ref": "#"}, "type": "array"}), |inner, _| json!({"if": true, "then": inner}));
    let schema = compile(chain).unwrap();
    let mut errors = (0..128).rev().map(|depth| schema.check(&nested_arrays(depth, "1")).unwrap_err());
    let deepest = errors.find(|why| why != TOO_COSTLY).unwrap();
    assert!(deepest.starts_with(&"/0".repeat(50)), "{deepest}");
}

#[test]
fn the_cache_is_bounded_by_what_its_schemas_may_hold() {
    let schemas = Schemas::default();
    let get = |n| schemas.get(&Json::of(&json!({"pattern": format!("{n}")}))).unwrap();
    let first = get(0);
    assert!(Arc::ptr_eq(&first, &get(0)));
    for n in 1..=CACHE_MEMORY / PATTERN_MEMORY {
        get(n);
    }
    assert_eq!(Arc::strong_count(&first), 1);
}

#[tokio::test]
async fn an_async_check_waits_for_a_thread_and_does_no_work_until_it_has_one() {
    let schemas = Schemas::default();
    let text = Json::of(&json!({"pattern": "^a+$"}));
    let all_threads = schemas.threads.acquire_many(MAX_THREADS as u32).await;
    let mut checking = std::pin::pin!(schemas.check(&text, "\"aa\""));
    assert!(futures_util::poll!(&mut checking).is_pending());
    assert!(schemas.parse(&text).unwrap().compiled.get().is_none());
    drop(all_threads);
    assert_eq!(checking.await.unwrap().as_str(), "\"aa\"");
    assert!(schemas.check(&text, "\"b\"").await.is_err_and(|why| why.contains("does not match")));
}
