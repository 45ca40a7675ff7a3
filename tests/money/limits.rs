//! Rate limits, quotas and outages that nobody watches.

use std::sync::Arc;
use std::sync::atomic::{AtomicU32, Ordering::SeqCst};
use std::time::Duration;

use serde_json::json;
use wfx_core::Message;
use wfx_engine::agents::{Meter, Note};

use super::library::Library;
use super::provider::Account;
use super::{YEAR_2100, exec, last_fault, now, usage_limit};
use crate::support::Project;
use crate::support::model::{Model, Reply};

#[test]
fn two_hundred_calls_keep_to_the_six_that_a_server_admits() {
    let inside = Arc::new(AtomicU32::new(0));
    let model = Model::start(move |_| {
        if inside.fetch_update(SeqCst, SeqCst, |count| (count < 6).then_some(count + 1)).is_err() {
            return Reply::error(429, "rate_limit_error", "too many at once");
        }
        std::thread::sleep(Duration::from_millis(100));
        inside.fetch_sub(1, SeqCst);
        Reply::text("ok")
    });
    let script = "return parallel(Array.from({length: 200}, (_, i) => () => agent('item ' + i, {retries: 0})))";
    let summary = exec(&Project::new(), &model, script, &["--concurrency", "16"]).exits(0).json();
    assert_eq!(summary["result"], json!(vec!["ok"; 200]));
    assert!(model.requests().len() < 260, "{}", model.requests().len());
}

#[test]
fn a_quota_fault_has_the_time_that_the_provider_gave() {
    let spend_limit =
        "You have reached your specified API usage limits. You will regain access on 2100-01-01 at 00:00 UTC.";
    for (reply, time) in [
        (usage_limit(YEAR_2100), json!(YEAR_2100)),
        (Reply::error(400, "invalid_request_error", spend_limit), json!(YEAR_2100)),
        (Reply::error(429, "insufficient_quota", "none left"), json!(null)),
    ] {
        let project = Project::new();
        exec(&project, &Model::script([reply]), "return await agent('x')", &[]).exits(4);
        assert_eq!(last_fault(&project)["resumes_at"], time);
    }
}

#[test]
fn a_call_says_until_when_it_waits_and_a_wait_too_long_becomes_the_time_to_resume() {
    let limit = |header: &str| Reply::Http(429, format!("{header}\r\n"), String::new());
    let model = Model::script([limit("retry-after-ms: 300"), limit("retry-after: 7200")]);
    let start = now();
    let (reports, notes) = Library::new("waiting", &model, |_| {}).attempts(1, &Meter::default());
    let waits = notes.iter().filter_map(|note| match note {
        Note::Waiting { provider, until } => Some((provider.as_str(), *until > start + 250)),
        _ => None,
    });
    assert_eq!(waits.collect::<Vec<_>>(), [("waiting", true)]);
    let resumes_at = reports[0].answer.as_ref().unwrap_err().resumes_at.unwrap().get();
    assert!((start..=now()).contains(&(resumes_at - 7_200_000)));
}

#[test]
fn the_fallback_answers_while_the_runs_model_is_out_of_quota_or_down() {
    for (provider, failure, tries) in
        [("drained", usage_limit(YEAR_2100), 1), ("down", Reply::error(529, "overloaded_error", "full"), 3)]
    {
        let account = Account::default();
        let model =
            account.model(move |request| if request.has("sonnet") { failure.clone() } else { Reply::text("ok") });
        let fallback = format!("{provider}/claude-opus-5-6");
        let library = Library::new(provider, &model, |config| config.fallback_model = Some(fallback.clone()));
        let meter = Meter::default();
        for _ in 0..2 {
            let (reports, notes) = library.attempts(1, &meter);
            assert_eq!((reports[0].answer.is_ok(), reports[0].cost.model.as_ref()), (true, Some(&fallback)));
            let is_its = |note: &Note| matches!(note, Note::Said { message: Message::Assistant { model, .. }, .. } if *model == fallback);
            assert!(notes.iter().any(is_its));
        }
        assert_eq!((model.requests().len(), meter.spent().cost()), (tries + 2, Some(account.bill())));
    }
}

#[test]
fn with_both_models_out_the_run_resumes_when_the_first_is_back_and_then_uses_it() {
    let model = Model::script([usage_limit(1000), usage_limit(YEAR_2100), Reply::text("ok")]);
    let library = Library::new("both", &model, |config| config.fallback_model = Some("both/claude-opus-5-6".into()));
    assert_eq!(library.attempt(&Meter::default()).answer.unwrap_err().resumes_at.map(u64::from), Some(1000));
    assert_eq!(library.attempt(&Meter::default()).cost.model.unwrap(), "both/claude-sonnet-5-6");
}
