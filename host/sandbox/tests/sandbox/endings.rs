//! How a run ends, and where its error points.

use crate::host::{drive, input, line_and_column, run};

#[tokio::test]
async fn the_result_is_json_with_null_for_undefined() {
    assert_eq!(run("await agent('x')").await.result(), "null");
    assert_eq!(
        run("return { b: 1e21, a: [undefined], 1: new Date(0) }").await.result(),
        r#"{"1":"1970-01-01T00:00:00.000Z","b":1e+21,"a":[null]}"#
    );
    assert_eq!(run("agent('still running'); setTimeout(() => {}, 1e9); return 1").await.result(), "1");
    for source in ["const a = []; a.push(a); return a", "return 1n"] {
        assert!(run(source).await.error().message.starts_with("the result cannot be written as JSON"));
    }
}

#[tokio::test]
async fn an_error_points_at_its_cause() {
    for (source, message, at) in [
        ("throw new Error('no')", "Error: no", (1, 7)),
        (
            "const a = {}\n\nconst b = 'é' + a.b.c",
            "TypeError: Cannot read properties of undefined (reading 'c')",
            (3, 21),
        ),
        ("const a = `\n\n${\n  missing}`", "ReferenceError: missing is not defined", (4, 3)),
        ("const a = { b: {} }\na.b.c(1,\n  a.b)", "TypeError: a.b.c is not a function", (2, 5)),
        (
            "const f = async () => {\n  await agent('x')\n  JSON.parse('')\n}\nawait f()",
            "SyntaxError: Unexpected end of JSON input",
            (3, 8),
        ),
        ("await agent('x', { model: 'm' })\nthrow 'text'", "text", (2, 7)),
        ("await agent('x')\nthrow { code: 1 }", "{\"code\":1}", (2, 7)),
        ("await new Promise(() => setTimeout(() => {\n  throw new RangeError('late')\n}))", "RangeError: late", (2, 9)),
        (
            "agent('x', { model: 'm' })\nawait agent('reject no such type', {\n  agentType: 'x' })",
            "Error: no such type",
            (2, 7),
        ),
        ("log(1)\nawait workflow('missing')", "Error: no workflow missing", (2, 7)),
    ] {
        let run = run(source).await;
        assert_eq!((run.error().message.as_str(), line_and_column(run.error())), (message, at), "{source}");
    }
}

#[tokio::test]
async fn an_error_shows_its_source_line_and_keeps_the_turns_logs() {
    let run = run("log('before')\n\tnull.x").await;
    assert_eq!(run.logs(), ["before"]);
    let shown =
        "TypeError: Cannot read properties of null (reading 'x')\n  --> test.js:2:7\n 2 | \tnull.x\n   | \t     ^";
    assert_eq!(run.error().to_string(), shown);
}

#[tokio::test]
async fn the_script_generated_for_a_json_workflow_has_no_positions() {
    let mut input = input("throw 'node a failed'");
    input.script.file = "plan.json".into();
    assert_eq!(drive(&input, &[]).await.error().to_string(), "node a failed");
}

#[tokio::test]
async fn the_clock_and_randomness_fail_with_a_position_and_advice() {
    for call in ["Date['no' + 'w']()", "new Date()", "Date()", "Math.random()", "new (new Date(0).constructor)()"] {
        let run = run(&format!("await agent('x')\nconst value = {call}")).await;
        assert!(run.error().message.ends_with("pass the value in `args`"), "{}", run.error());
        assert_eq!(line_and_column(run.error()).0, 2);
    }
}

#[tokio::test]
async fn a_rejection_must_be_handled_in_its_own_turn() {
    for rest in ["await agent('x')", "return 1"] {
        let run = run(&format!("log(1)\nPromise.reject(new Error('lost')); {rest}")).await;
        assert_eq!(
            (run.error().message.as_str(), line_and_column(run.error())),
            ("unhandled rejection: Error: lost", (2, 16))
        );
    }
    let handled = "const it = Promise.reject(1); await null; await null; return it.catch(() => 'handled')";
    assert_eq!(run(handled).await.result(), "\"handled\"");
}

#[tokio::test]
async fn awaiting_what_nothing_can_settle_fails_at_the_await() {
    for (source, at) in [
        ("await new Promise(() => {})", (1, 1)),
        ("let open; const gate = new Promise((it) => open = it)\nawait agent('x')\nlog(await gate); open()", (3, 5)),
        ("await parallel([() => agent('x'), async () => {\n  await agent('y')\n  await Promise.race([])\n}])", (3, 3)),
        ("log(1)\nawait new Promise((resolve) => clearTimeout(setTimeout(resolve, 5)))", (2, 1)),
    ] {
        let run = run(source).await;
        assert!(run.error().message.contains("nothing can settle"));
        assert_eq!(line_and_column(run.error()), at, "{source}");
    }
}

#[tokio::test]
async fn replacing_built_ins_cannot_make_the_host_accept_nonsense() {
    let honest = run("return agent('x', { model: 'm' })").await;
    let replaced = run("JSON.stringify = JSON.parse = Promise = () => '{'; return agent('x', { model: 'm' })").await;
    assert_eq!((replaced.commands, replaced.ending), (honest.commands, honest.ending));
    for source in [
        "agent('x', { toJSON: () => 5 })",
        "String.prototype.includes = () => false; agent('x', { role: '\\ud800' })",
        "Map.prototype.delete = () => true; clearTimeout(9)",
        "Map.prototype.delete = () => true; await agent('x'); await new Promise(() => {})",
    ] {
        assert!(run(source).await.error().message.starts_with("the script's runtime broke down"), "{source}");
    }
}

#[tokio::test]
async fn destructuring_null_is_shown_at_the_pattern() {
    for (line, column) in [("const { a } = await none", 7), ("const [a] = none", 7), (";[none].map(({ a }) => a)", 14)]
    {
        let run = run(&format!("const none = null; log(1)\n\n{line}")).await;
        assert_eq!(line_and_column(run.error()), (3, column), "{line}");
    }
}
