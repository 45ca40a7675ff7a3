//! Many long calls against providers that fail in every way that they can.

use std::collections::{BTreeMap, BTreeSet};
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::sync::{Arc, Mutex};
use std::time::{Duration, Instant};

use serde_json::{Value, json};

use super::{Rig, result};
use crate::support::model::{Model, Reply, Request};
use crate::support::strict::{self, PROVIDERS, Step};

const SEED: u64 = 14;
const AGENTS: u64 = 500;
const TURNS: u64 = 10;
const FAULTS: u64 = 13;
const OUTAGE: Duration = Duration::from_secs(3);

#[derive(Default)]
struct Ledger {
    /// How often each turn of each agent has been asked for.
    tries: BTreeMap<(u64, u64), u64>,
    finished: BTreeSet<(u64, u64)>,
    repeated: Vec<(u64, u64)>,
    faults: BTreeMap<u64, u64>,
    was_blank: BTreeSet<u64>,
    outage_began: Option<Instant>,
}

fn number_after(text: &str, word: &str) -> Vec<u64> {
    let number = |rest: &str| rest.split(|c: char| !c.is_ascii_digit()).next().unwrap().parse().unwrap();
    text.split(word).skip(1).map(number).collect()
}

impl Ledger {
    /// An agent reads one file on each turn, and answers with its own number and the sum of the files.
    fn step(&mut self, request: &Request) -> Step {
        let body = request.body.to_string();
        let (agent, values) = (number_after(&body, "agent#")[0], number_after(&body, "value#"));
        let turn = values.len() as u64;
        if self.finished.contains(&(agent, turn)) {
            self.repeated.push((agent, turn));
        }
        if self.finished.len() as u64 >= AGENTS * TURNS / 3
            && self.outage_began.get_or_insert_with(Instant::now).elapsed() < OUTAGE
        {
            return Step::Raw(if agent % 2 == 0 { Reply::Dropped } else { strict::error(request, 503, "down") });
        }
        let right = match turn + 1 {
            TURNS => Step::Text(format!("{agent}: {}", values.iter().sum::<u64>())),
            _ => Step::Call("Read", json!({"file_path": format!("{}.txt", agent % 7 + turn)})),
        };
        let tries = self.tries.entry((agent, turn)).or_default();
        *tries += 1;
        // Whatever the order of the requests, each try has the same fate.
        let seed = BuildHasherDefault::<DefaultHasher>::default().hash_one((SEED, agent, turn, *tries));
        let mut rng = fastrand::Rng::with_seed(seed);
        if rng.u8(..5) > 0 {
            self.finished.insert((agent, turn));
            self.was_blank.remove(&agent);
            return right;
        }
        let mut kind = rng.u64(..FAULTS);
        // A model that says nothing twice in a row has failed, as it should.
        if kind == 0 && !self.was_blank.insert(agent) {
            kind = 1;
        }
        *self.faults.entry(kind).or_default() += 1;
        fault(kind, request, &right)
    }
}

fn fault(kind: u64, request: &Request, right: &Step) -> Step {
    let events = strict::events(request, right);
    let half_then = |last: &[Value]| strict::stream(request, &[&events[..events.len() / 2], last].concat());
    let limit = strict::error_body(request, 429, "rate limit");
    Step::Raw(match kind {
        0 => return Step::text(""),
        1 => strict::error(request, 500, "it broke"),
        2 => strict::error(request, 503, "at capacity"),
        3 => strict::error(request, 529, "overloaded"),
        4 => Reply::Http(502, String::new(), "<html>Bad Gateway</html>".into()),
        5 => Reply::Http(429, "retry-after-ms: 20\r\n".into(), limit.to_string()),
        6 => Reply::Http(429, String::new(), json!({"error": {"details": [{"retryDelay": "0.02s"}]}}).to_string()),
        7 => Reply::Dropped,
        8 => half_then(&[]),
        9 => half_then(&[limit]),
        10 => half_then(&[strict::error_body(request, 500, "it broke")]),
        11 => Reply::Http(200, String::new(), "data: <html>\n\n".into()),
        _ => half_then(&[bad_ending(request)]),
    })
}

fn bad_ending(request: &Request) -> Value {
    match strict::provider(request) {
        "anthropic" => json!({"type": "message_delta", "delta": {"stop_reason": "a new reason"}}),
        "responses" => json!({"type": "response.incomplete", "response": {}}),
        "gemini" => json!({"candidates": [{"finishReason": "MALFORMED_FUNCTION_CALL"}]}),
        "ollama" => json!({"done": true, "done_reason": "unload"}),
        _ => json!({"choices": [{"delta": {}, "finish_reason": "error"}]}),
    }
}

#[test]
fn every_answer_is_right_and_no_finished_turn_is_asked_for_again() {
    let ledger = Arc::new(Mutex::new(Ledger::default()));
    let shared = ledger.clone();
    let rig =
        Rig::strict(Model::start(move |request| strict::answer(request, || shared.lock().unwrap().step(request))));
    for n in 0..7 + TURNS {
        rig.project.write(format!("{n}.txt"), format!("value#{}", n * n));
    }
    let script = format!(
        "const models = {}
         const one = (n) => agent(`agent#${{n}}`, {{model: models[n % models.length], allowedTools: ['Read']}})
         return await Promise.all(Array.from({{length: {AGENTS}}}, (_, n) => one(n)))",
        json!(PROVIDERS.map(|(provider, _)| format!("{provider}/mock")))
    );
    let running = rig.start(&script, &["--model", "chat/mock", "--concurrency", "250"]);
    let answers = result(running.finish());

    let right = |agent: u64| format!("{agent}: {}", (0..TURNS - 1).map(|turn| (agent % 7 + turn).pow(2)).sum::<u64>());
    assert_eq!(answers, json!((0..AGENTS).map(right).collect::<Vec<_>>()));
    let ledger = ledger.lock().unwrap();
    assert_eq!(ledger.repeated, []);
    assert!(ledger.outage_began.is_some() && ledger.faults.len() as u64 == FAULTS);
    let (faults, tries) = (ledger.faults.values().sum::<u64>(), ledger.tries.values().sum::<u64>());
    println!("{faults} of {tries} requests failed, besides those of the outage");
    assert!((19..=21).contains(&(100 * faults / tries)));
}
