//! What the primitives, timers and `console` do.

use wfx_core::{ChildRef, Command, Dialect, Input, Json, Seq};

use crate::host::{drive, input, line_and_column, run};

#[tokio::test]
async fn keys_are_peris() {
    let hello = "732aa3f9206bc716340affbd9159280f1492bb04bd6d910a1939d51a751dccd1";
    for (call, key) in [
        ("'hello'", hello),
        ("'hello', { label: 'x', phase: 'P', model: undefined }", hello),
        ("'hello', { retrySafe: true, retries: 2, timeoutMs: 5 }", hello),
        (
            "'审查这段代码 🚀 é', { label: 'security', allowedTools: ['Read', 'Grep'], model: 'haiku' }",
            "8c867ebd991898c70fcc238444ce52295228e4ebe0c4f34335b019fcf2015ee1",
        ),
        (
            "'find bugs', { schema: { type: 'object', required: ['b', 'a'], properties: { b: { type: 'array', items:
                { type: 'string' } }, a: { type: 'number', minimum: 0.5, description: undefined } } }, agentType: 'coder' }",
            "e25b5d12750cf2858f6bcc121ce351b69b70a16273c45414dc441f948552044c",
        ),
        (
            r#"'a\n"q"\t\\ \u0001\u007f\u2028/',
                { maxTokens: 1e3, isolation: 'worktree', effort: 'low', allowedTools: ['Read', undefined], model: null }"#,
            "903d400f0b44bf29b52fd1913f914c043458a63226d3e59661fef8774f3b9c91",
        ),
        (r"'cut \ud83d'", "1c40436bc64e8866f06fab16b898757c18837b282c6c76e3d4268b7fd45bf343"),
        (
            "'n', { schema: { b: 1e21, 10: 1e-7, 2: -0, a: NaN }, Z: 1, 9: 'x', 10: 'y' }",
            "fd6df8c0efdab0ac44a422bcf242dc2a9f361f5263e2cf9951dbf7779757a588",
        ),
    ] {
        assert_eq!(run(&format!("agent({call})")).await.calls()[0].key.to_string(), key, "{call}");
    }
}

#[tokio::test]
async fn a_call_carries_its_label_phase_and_other_options() {
    let run =
        run("agent('a'); phase('P'); agent('b', { label: 7, retries: 1, model: 'm' }); agent('c', { phase: 'Q' })")
            .await;
    let shown: Vec<_> = (run.calls().into_iter())
        .map(|it| (it.seq, it.label.as_deref(), it.phase.as_deref(), it.options.as_ref().map(Json::as_str)))
        .collect();
    let options = Some(r#"{"retries":1,"model":"m"}"#);
    assert_eq!(
        shown,
        [(Seq(0), None, None, None), (Seq(1), Some("7"), Some("P"), options), (Seq(2), None, Some("Q"), None)]
    );
}

#[tokio::test]
async fn a_lone_surrogate_leaves_as_the_replacement_character() {
    let run = run(r"const cut = '🚀'[0] + ' 퀴🚀 \\ud800'; log(cut); agent(cut, { label: cut, role: cut })").await;
    let (call, expected) = (run.calls()[0], "\u{FFFD} 퀴🚀 \\ud800");
    assert_eq!([run.logs()[0], &call.prompt, call.label.as_ref().unwrap()], [expected; 3]);
    assert_eq!(call.options, Some(Json::of(&serde_json::json!({ "role": expected }))));
}

#[tokio::test]
async fn an_unknown_option_gets_one_warning_and_is_part_of_the_key() {
    let run = run("agent('x')\nagent('x', { max_tokens: 1 })\nagent('x', { max_tokens: 2 })").await;
    let [warning] = run.warnings()[..] else { panic!("{:?}", run.warnings()) };
    assert_eq!((line_and_column(warning), warning.help.as_deref()), ((2, 1), Some("did you mean `maxTokens`?")));
    assert_ne!(run.calls()[1].key, run.calls()[2].key);
}

#[tokio::test]
async fn a_mistake_rejects_with_a_type_error_and_issues_nothing() {
    for call in [
        "agent()",
        "agent({ prompt: 'x' })",
        "agent('x', 'haiku')",
        "agent('x', { maxTokens: 1n })",
        "parallel(() => agent('x'))",
        "parallel([() => agent('x'), null])",
        "pipeline('ab', agent)",
        "pipeline(['x'], agent, 'next')",
        "workflow(5)",
    ] {
        let run = run(&format!("return {call}.catch((error) => error.name)")).await;
        assert_eq!((run.result(), run.commands.len()), ("\"TypeError\"", 1), "{call}");
    }
}

#[tokio::test]
async fn promises_given_to_parallel_end_the_first_turn_with_the_fix() {
    let (_, turn) = crate::host::RUNTIME.start(&input("await parallel([agent('a'), agent('b')])")).await.unwrap();
    assert!(matches!(turn.ending, Some(wfx_core::Ending::Threw(error)) if error.message.contains("`() => agent(…)`")));
}

#[tokio::test]
async fn parallel_keeps_order_and_records_why_a_slot_is_null() {
    let run =
        run("return parallel([() => agent('a'), () => agent('fail'),\n  () => null.x, () => agent('b'), () => 5])")
            .await;
    assert_eq!(run.result(), r#"["re: a",null,null,"re: b",5]"#);
    let causes: Vec<_> =
        run.commands.iter().filter_map(|it| if let Command::SlotFailed(it) = it { Some(it) } else { None }).collect();
    assert!(
        matches!(causes[..], [it] if it.message.starts_with("parallel() slot 2 threw TypeError") && line_and_column(it) == (2, 14))
    );
}

#[tokio::test]
async fn a_pipeline_has_no_barrier_and_stops_an_item_at_null_or_a_throw() {
    let source = "return pipeline(['slow', 'quick', 'none', 'bad'], [
        (previous) => ({ slow: () => agent('x'), quick: () => 0, none: () => null })[previous](),
        (previous, item, index) => (log(item), [previous, item, index])])";
    let run = run(source).await;
    assert_eq!(run.result(), r#"[["re: x","slow",0],[0,"quick",1],null,null]"#);
    assert_eq!(run.logs(), ["quick", "slow"]);
}

#[tokio::test]
async fn peri_passes_null_on_to_the_next_stage() {
    let source = "return pipeline([1], () => null, (previous) => [previous])";
    assert_eq!(run(source).await.result(), "[null]");
    assert_eq!(drive(&Input { dialect: Dialect::Peri, ..input(source) }, &[]).await.result(), "[[null]]");
}

#[tokio::test]
async fn args_are_the_value_given_or_undefined() {
    for (args, kind) in
        [(Some("{}"), "object"), (Some("\"{}\""), "string"), (Some("null"), "object"), (None, "undefined")]
    {
        let input = Input { args: args.map(|args| Json::parse(args).unwrap()), ..input("return typeof args") };
        assert_eq!(drive(&input, &[]).await.result(), format!("\"{kind}\""));
    }
    assert_eq!(
        run("const args = 1, log = 2; function agent() {} function agent() {} return args + log").await.result(),
        "3"
    );
}

#[tokio::test]
async fn the_budget_counts_delivered_answers() {
    let source = "const seen = [], look = () => seen.push(`${budget.total} ${budget.spent()} ${budget.remaining()}`)
        const call = agent('a'); look(); await call; look(); await agent('b'); look(); return seen.join()";
    assert_eq!(drive(&Input { budget: Some(15), ..input(source) }, &[]).await.result(), "\"15 0 15,15 10 5,15 20 0\"");
    assert_eq!(run(source).await.result(), "\"null 0 Infinity,null 10 Infinity,null 20 Infinity\"");
}

#[tokio::test]
async fn timers_are_clamped_as_in_node_and_cleared_once() {
    let source = "const handles = [undefined, -5, 2.9, '30', 2 ** 31].map((ms) => setTimeout(log, ms, 'after', ms))
        for (const handle of [handles[1], handles[1], undefined, 99]) clearTimeout(handle)
        await new Promise((resolve) => setTimeout(resolve, 31)); clearTimeout(handles[0])";
    let run = run(source).await;
    let set = [1, 1, 2, 30, 1].into_iter().zip(0..).map(|(ms, id)| Command::SetTimer { id, ms });
    assert_eq!(run.commands[1..7], set.chain([Command::ClearTimer { id: 1 }]).collect::<Vec<_>>());
    assert_eq!(run.logs(), ["after undefined", "after 2147483648", "after 2.9", "after 30"]);
    assert_eq!(run.commands.len(), 12);
}

#[tokio::test]
async fn console_logs_any_value_without_throwing() {
    let source = "const loop = {}; loop.loop = loop
        console.log('%s of %d%%', 'a', 5, { set: new Set([1n]) }); console.error(new Error('e'), Symbol('s'), null); log(loop); log('%%')";
    let expected = [r#"a of 5% {"set":["1"]}"#, "Error: e Symbol(s) null", "[an object that cannot be shown]", "%%"];
    assert_eq!(run(source).await.logs(), expected);
}

#[tokio::test]
async fn locale_compare_orders_as_english_does() {
    let source = "const sort = (options) => ['f10', 'F2', 'é', 'z', 'E'].sort((a, b) => a.localeCompare(b, 'en', options)).join()
        return [sort(), sort({ numeric: true }), 'é'.localeCompare('E', 'en', { sensitivity: 'base' })]";
    assert_eq!(run(source).await.result(), r#"["E,é,f10,F2,z","E,é,F2,f10,z",0]"#);
}

#[tokio::test]
async fn children_have_their_own_args_meta_and_phase_and_share_the_rest() {
    let child =
        "export const meta = { name: 'c' }\nphase(args); await agent(args); return [meta.name, await agent(args)]";
    let source =
        "phase('top'); const both = await Promise.all([workflow('c', 'a'), workflow({ scriptPath: 'c' }, 'b')])
        await agent('top'); return [both, typeof args, budget.spent()]";
    let run = drive(&input(source), &[("c", child)]).await;
    assert_eq!(run.result(), r#"[[["c","re: a"],["c","re: b"]],"undefined",50]"#);
    assert!(run.calls().iter().all(|call| call.phase.as_ref() == Some(&call.prompt)));
    assert_eq!(run.commands[3], Command::Workflow { id: 1, child: ChildRef::Path("c".into()) });
}

#[tokio::test]
async fn a_child_is_warned_of_once_however_often_it_runs() {
    let run = drive(&input("await workflow('c'); await workflow('c')"), &[("c", "if (args) Date.now()")]).await;
    assert_eq!(run.warnings().len(), 1);
}

#[tokio::test]
async fn a_child_that_fails_rejects_and_names_its_own_file() {
    let large = " ".repeat((1 << 20) + 1);
    let children =
        [("syntax", "\nlet = ;"), ("nests", "await workflow('syntax')"), ("throws", "null.x"), ("large", &large)];
    for (name, problem) in
        [("syntax", "syntax.js:2:7: SyntaxError"), ("nests", "cannot call workflow()"), ("large", "the limit is")]
    {
        let run = drive(&input(&format!("return workflow('{name}').catch((error) => error.message)")), &children).await;
        assert!(run.result().contains(problem), "{}", run.result());
    }
    let run = drive(&input("await workflow('throws')"), &children).await;
    assert_eq!(
        (run.error().position.as_ref().unwrap().file.as_str(), line_and_column(run.error())),
        ("throws.js", (1, 6))
    );
}

#[tokio::test]
async fn a_thousand_calls_run_in_a_chain_and_at_once() {
    let source = "for (let n = 0; n < 1000; n++) await agent(`a ${n}`)
        return (await parallel(Array.from({ length: 1000 }, (_, n) => () => agent(`b ${n}`))))[999]";
    let run = run(source).await;
    assert_eq!((run.result(), run.calls().len()), ("\"re: b 999\"", 2000));
}
