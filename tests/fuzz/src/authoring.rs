//! What a workflow's author writes: scripts, schemas, args, canned answers and settings.

use std::fs;
use std::sync::LazyLock;

use tokio::runtime::Builder;
use wfx_core::{Json, Limits, Script};
use wfx_engine::agents::fuzz_support::CannedAnswers;
use wfx_engine::agents::{Dirs, Schemas, Settings};
use wfx_engine::sandbox::{Config, Runtime, Sealed};
use wfx_engine::{Request, fit_args};

fn block_on<T>(work: impl Future<Output = T>) -> T {
    static TOKIO: LazyLock<tokio::runtime::Runtime> = LazyLock::new(|| Builder::new_current_thread().build().unwrap());
    TOKIO.block_on(work)
}

/// TypeScript, as a script and as the file that it imports. The guest is not instrumented, so no coverage guides this.
pub fn script(input: &[u8]) {
    static SANDBOX: LazyLock<Runtime> =
        LazyLock::new(|| Runtime::load(&Sealed::current(), &Config::default()).unwrap());
    let text = String::from_utf8_lossy(input).into_owned();
    let mut importer = Script::new("a.ts", "import * as all from './b.ts'");
    importer.imports.insert("b.ts".into(), text.clone());
    for script in [Script::new("a.ts", text), importer] {
        let checked = block_on(SANDBOX.check(&script, &Limits::default())).unwrap();
        let has_trapped =
            checked.errors.iter().any(|error| error.message.starts_with("the script's runtime broke down"));
        assert!(!has_trapped, "{:?}", checked.errors);
    }
}

/// An array of a schema, args and the names of the args that were given as text.
pub fn args(input: &[u8]) {
    let Ok((schema, args, text_args)) = serde_json::from_slice::<(Json, Json, Vec<String>)>(input) else { return };
    let schemas = Schemas::default();
    let request = Request { text_args, ..Request::default() };
    if let Ok(fitted) = block_on(fit_args(&schemas, &schema, Some(args), &request)) {
        assert_eq!(
            block_on(fit_args(&schemas, &schema, fitted.clone(), &Request::default())),
            Ok(fitted),
            "a resume would change the args"
        );
    }
}

/// An array of a schema and an answer.
pub fn schema(input: &[u8]) {
    let Ok((schema, answer)) = serde_json::from_slice::<(Json, Json)>(input) else { return };
    if let Ok(accepted) = Schemas::default().get(&schema).and_then(|schema| schema.check(answer.as_str())) {
        assert_eq!(accepted, answer);
    }
}

pub fn answers(input: &[u8]) {
    if let Ok(answers) = CannedAnswers::parse("answers.json", &String::from_utf8_lossy(input)) {
        answers.take(&crate::agents::first_attempt());
    }
}

pub fn settings(input: &[u8]) {
    fs::write("settings.toml", input).unwrap();
    _ = Settings::load(&Dirs { named_settings: Some("settings.toml".into()), ..Dirs::of_user().unwrap() });
}
