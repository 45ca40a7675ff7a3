//! Runs each script in `scripts/` here and under Node, and compares the keys, the order of calls and the results.
//! `fuzz.js` is compared in the same way, once for each seed.

use std::fs;
use std::io::Write;
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};

use serde_json::{Value, json};
use wfx_core::{Dialect, Ending, Input, Json};

use crate::host::{drive, input};

const ARGS: &str = r#"{"dirs":["src","docs","tests"],"2":1.50,"1":1e3,"when":"2024-02-29T12:34:56.789Z","text":"é🚀"}"#;
const CHILD: &str = "export const meta = { name: 'child' }
const drafts = await parallel(args.map((topic) => () => agent(`draft ${topic}`)))
if (!drafts.length) throw new RangeError('no topics')
return { drafts, spent: budget.spent() }";

/// How many seeds `fuzz.js` gets unless `WFX_FUZZ_SEEDS` says otherwise.
const DEFAULT_SEEDS: u32 = 8;

fn folder() -> PathBuf {
    Path::new(env!("CARGO_MANIFEST_DIR")).join("tests/sandbox/differential")
}

fn under_node(source: &str, args: &str, dialect: Dialect) -> Value {
    let mut node = Command::new("node");
    node.arg(folder().join("reference.mjs")).env("TZ", "UTC").env("LC_ALL", "en_US.UTF-8");
    let mut node = node.stdin(Stdio::piped()).stdout(Stdio::piped()).spawn().expect("this test needs Node");
    let args: Value = serde_json::from_str(args).unwrap();
    let job =
        json!({ "source": source, "args": args, "peri": dialect == Dialect::Peri, "children": { "child": CHILD } });
    node.stdin.take().unwrap().write_all(job.to_string().as_bytes()).unwrap();
    let output = node.wait_with_output().unwrap();
    assert!(output.status.success(), "Node failed on\n{source}");
    serde_json::from_slice(&output.stdout).unwrap()
}

async fn in_sandbox(source: &str, args: &str, dialect: Dialect) -> Value {
    let input = Input { args: Some(Json::parse(args).unwrap()), budget: Some(1000), dialect, ..input(source) };
    let run = drive(&input, &[("child", CHILD)]).await;
    let calls: Vec<_> = run.calls().iter().map(|call| json!([call.key, call.prompt])).collect();
    let result =
        if let Ending::Returned(result) = &run.ending { result.to_string() } else { format!("{:?}", run.ending) };
    json!({ "calls": calls, "logs": run.logs(), "result": result })
}

fn lines(run: &Value) -> Vec<String> {
    let listed = ["logs", "calls"].into_iter().flat_map(|part| run[part].as_array().unwrap());
    listed.chain([&run["result"]]).map(Value::to_string).collect()
}

/// Runs a script in both engines. Returns how many lines V8 gave, and a description of the first few that differ.
async fn compare(name: &str, source: &str, args: &str, dialect: Dialect) -> (usize, Vec<String>) {
    let expected = lines(&under_node(source, args, dialect));
    let actual = lines(&in_sandbox(source, args, dialect).await);
    let unequal = expected.iter().zip(&actual).filter(|(expected, actual)| expected != actual);
    let mut differences: Vec<_> =
        unequal.take(5).map(|(v8, wfx)| format!("{name}\n  V8:  {v8:.2000}\n  wfx: {wfx:.2000}")).collect();
    if expected.len() != actual.len() {
        differences.push(format!("{name}: {} lines under V8, {} here", expected.len(), actual.len()));
    }
    (expected.len(), differences)
}

#[tokio::test]
#[ignore = "needs Node: make test-full"]
async fn outside_scripts_give_the_keys_calls_and_results_that_v8_gives() {
    let mut compared = 0;
    let mut differences = Vec::new();
    for entry in fs::read_dir(folder().join("scripts")).unwrap() {
        let path = entry.unwrap().path();
        let source = fs::read_to_string(&path).unwrap();
        // The dialects differ only in `pipeline`.
        let dialects = if source.contains("pipeline(") { 2 } else { 1 };
        for dialect in [Dialect::Claude, Dialect::Peri].into_iter().take(dialects) {
            let name = format!("{}, {dialect:?}", path.file_name().unwrap().display());
            let (lines, found) = compare(&name, &source, ARGS, dialect).await;
            compared += lines;
            differences.extend(found);
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n"));
    assert!(compared > 8_000, "only {compared} lines were compared");
}

#[tokio::test]
#[ignore = "needs Node: make test-full"]
async fn outside_generated_inputs_give_the_results_that_v8_gives() {
    let source = fs::read_to_string(folder().join("fuzz.js")).unwrap();
    let seeds = match std::env::var("WFX_FUZZ_SEEDS") {
        Ok(count) => count.parse().expect("WFX_FUZZ_SEEDS is a number"),
        Err(_) => DEFAULT_SEEDS,
    };
    for seed in 0..seeds {
        let args = json!({ "seed": seed }).to_string();
        let (lines, differences) = compare(&format!("seed {seed}"), &source, &args, Dialect::Claude).await;
        assert!(differences.is_empty(), "{}", differences.join("\n"));
        assert!(lines >= 2_000, "only {lines} lines were compared for seed {seed}");
    }
}
