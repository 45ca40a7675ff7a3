//! Each limit ends the run, and no script can catch that.

use wfx_core::{Ending, Input, Json, Limit, Limits};

use crate::host::{RUNTIME, drive, input, run, run_within};

/// The limit that `source` exceeds, even though it is wrapped in everything that swallows errors.
async fn exceeded_limit(limits: Limits, source: &str) -> Limit {
    run_within(limits, &format!("try {{ await parallel([async () => {{ {source} }}]) }} catch {{}}")).await.exceeded()
}

#[tokio::test]
async fn endless_work_runs_out_of_fuel() {
    let limits = Limits { turn_fuel: 50_000_000, ..Limits::default() };
    let backtracking = "/(a+)+$/.test('a'.repeat(50) + '!')";
    for source in ["await agent('x'); while (true) {}", "for (;;) await null", backtracking] {
        assert_eq!(exceeded_limit(limits, source).await, Limit::Fuel, "{source}");
    }
}

#[tokio::test]
async fn fuel_is_limited_over_the_whole_run_too() {
    let run = run_within(Limits { run_fuel: 5_000_000, ..Limits::default() }, "for (;;) await agent('x')").await;
    assert!(
        matches!(&run.ending, Ending::Exceeded { limit: Limit::Fuel, message } if message.contains("a run is 5000000"))
    );
    assert!(run.calls().len() > 10);
    assert_eq!(run.fuel, 5_000_000);
}

#[tokio::test]
async fn a_turn_that_traps_sends_no_command() {
    let limits = Limits { turn_fuel: 5_000_000, ..Limits::default() };
    let (_, turn) = RUNTIME.start(&Input { limits, ..input("agent('x'); log('y'); for (;;);") }).await.unwrap();
    assert_eq!(turn.commands, []);
}

#[tokio::test]
async fn endless_recursion_and_deep_data_run_out_of_stack() {
    for source in [
        "const f = () => f() + 1; f()",
        "const f = async () => { await f() }; await f()",
        "const f = () => [1].map(f); f()",
        "JSON.parse('['.repeat(1e5) + ']'.repeat(1e5))",
        "JSON.parse('{\"a\":'.repeat(1e5) + '1' + '}'.repeat(1e5))",
        "await agent('json ' + '['.repeat(1e5) + ']'.repeat(1e5))",
        "let p = {}; for (let n = 0; n < 1e5; n++) p = new Proxy(p, {}); p.x",
        "eval('('.repeat(1e5))",
    ] {
        assert_eq!(exceeded_limit(Limits::default(), source).await, Limit::Stack, "{source}");
    }
}

#[tokio::test]
async fn five_thousand_frames_fit() {
    let plain = "const f = (n) => n ? f(n - 1) + 1 : 0; return f(5000)";
    let through_built_ins = "function f(n) { return n ? [n - 1].map(f)[0] + 1 : 0 } return f(5000)";
    let asynchronous = "const f = async (n) => n ? await f(n - 1) + 1 : 0; return f(5000)";
    for source in [plain, through_built_ins, asynchronous] {
        assert_eq!(run(source).await.result(), "5000");
    }
}

#[tokio::test]
async fn memory_is_limited() {
    let limits = Limits { memory: 16 << 20, ..Limits::default() };
    for source in ["const all = []; for (;;) all.push({ all })", "new ArrayBuffer(2 ** 30)", "'ab'.repeat(2 ** 27)"] {
        assert_eq!(exceeded_limit(limits, source).await, Limit::Memory, "{source}");
    }
    assert_eq!(exceeded_limit(Limits { memory: 1, ..limits }, "").await, Limit::Memory);
}

#[tokio::test]
async fn memory_that_short_strings_have_freed_is_reused_for_any_size() {
    // Each stage takes about 60 MB of the 256 MiB limit.
    let stages = "const stage = (length) => {
          const text = 'x'.repeat(length + 1)
          return Array.from({ length: 60e6 / (length + 40) }, () => text.slice(1)).at(-1).length
        }
        const lengths = [100, 150, 200, 250, 300, 350, 400, 450].map(stage)
        return [lengths.length, new ArrayBuffer(150e6).byteLength]";
    assert_eq!(run(stages).await.result(), "[8,150000000]");
}

#[tokio::test]
async fn cycles_are_collected() {
    let garbage = "for (let n = 0; n < 2e5; n++) { const it = { text: 'x'.repeat(1000) }; it.self = it } return 1";
    assert_eq!(run_within(Limits { memory: 32 << 20, ..Limits::default() }, garbage).await.result(), "1");
}

#[tokio::test]
async fn texts_are_limited() {
    let limits = Limits { text: 100, ..Limits::default() };
    let prompt = "await agent('fail ' + 'x'.repeat(95))";
    assert_eq!(run_within(limits, prompt).await.result(), "null");
    let answer = "await agent('x'.repeat(99))";
    for source in [&prompt.replace("95", "96"), answer, "agent('x', { role: 'é'.repeat(50) })", "log('x'.repeat(101))"]
    {
        assert_eq!(exceeded_limit(limits, source).await, Limit::Size, "{source}");
    }
    assert_eq!(run_within(limits, "return 'x'.repeat(99)").await.exceeded(), Limit::Size);
    assert_eq!(
        exceeded_limit(Limits { command_bytes: 1000, ..limits }, "for (;;) await agent('x')").await,
        Limit::Size
    );
}

#[tokio::test]
async fn texts_as_large_as_the_default_limit_pass_through() {
    let source = "const answer = await agent(args); return answer.length";
    let text = "word \n".repeat(2_390_000);
    let run = drive(&Input { args: Some(Json::of(&text)), ..input(source) }, &[]).await;
    assert_eq!(run.result(), (text.len() + 4).to_string());
}

#[tokio::test]
async fn a_source_or_args_past_a_limit_do_not_load() {
    let limits = Limits { source: 10, text: 10, ..Limits::default() };
    assert_eq!(run_within(limits, "return 1234").await.error().message, "test.js has 11 bytes, and the limit is 10");
    let deep = Json::parse(&("[".repeat(100_000) + &"]".repeat(100_000))).unwrap();
    for (limits, problem) in [(limits, "the limit is 10"), (Limits::default(), "nested too deeply")] {
        let run = drive(&Input { args: Some(deep.clone()), limits, ..input("") }, &[]).await;
        assert!(
            matches!(&run.ending, Ending::Invalid(errors) if errors[0].message.contains(problem)),
            "{:?}",
            run.ending
        );
    }
}

#[tokio::test]
async fn counts_are_limited() {
    let limits = Limits { items: 3, turn_commands: 20, logs: 30, timers: 30, ..Limits::default() };
    assert_eq!(run_within(limits, "return pipeline([1, 2, 3], (n) => n)").await.result(), "[1,2,3]");
    for source in [
        "await pipeline([1, 2, 3, 4], (n) => n)",
        "await parallel(new Array(2 ** 32 - 1))",
        "for (;;) agent('x')",
        "for (;;) log(await agent('x'))",
        "for (;;) phase(await agent('x'))",
        "for (;;) await parallel([() => agent('reject x')])",
        "for (;;) await new Promise(setTimeout)",
        "for (;;) await workflow('missing').catch(() => {})",
    ] {
        assert_eq!(exceeded_limit(limits, source).await, Limit::Count, "{source}");
    }
}

/// A test of speed that a busy machine cannot disturb. After a deliberate change, run it with `WFX_RECORD_FUEL=1`.
#[tokio::test]
async fn fuel_use_stays_within_three_percent_of_what_was_recorded() {
    let chain = "for (let n = 0; n < 100; n++) await agent(`step ${n}`, { label: 'step' })";
    let records = "const text = JSON.stringify(Array.from({ length: 2000 }, (_, id) => ({ id, file: `f${id * 7919 % 500}` })))
        return JSON.parse(text).sort((a, b) => a.file.localeCompare(b.file)).map((it) => `${it.file}:${it.id}`).join().length";
    let mut used = Vec::new();
    for source in ["return 1", chain, records] {
        let (first, again) = (run(source).await, run(source).await);
        assert_eq!((first.result(), first.fuel), (again.result(), again.fuel));
        used.push(first.fuel);
    }
    let file = concat!(env!("CARGO_MANIFEST_DIR"), "/tests/sandbox/fuel.json");
    if std::env::var_os("WFX_RECORD_FUEL").is_some() {
        std::fs::write(file, format!("{used:?}\n")).unwrap();
    }
    let recorded: [u64; 3] = serde_json::from_slice(&std::fs::read(file).unwrap()).unwrap();
    let near = used.iter().zip(recorded).all(|(used, recorded)| used.abs_diff(recorded) * 100 <= recorded * 3);
    assert!(near, "used {used:?}, but {recorded:?} is recorded");
}
