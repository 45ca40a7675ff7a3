//! What the committed runtime can reach, and that it is the one its sources describe.

use std::fs;
use std::path::Path;

use wasmtime::component::types::ComponentItem;
use wfx_core::Hash;
use wfx_sandbox::{ENGINE, Sealed};

use crate::host::{RUNTIME, run};

fn repository() -> &'static Path {
    Path::new(concat!(env!("CARGO_MANIFEST_DIR"), "/../.."))
}

#[test]
fn the_component_imports_three_functions_of_wfx_and_nothing_else() {
    let component = RUNTIME.component();
    let engine = component.engine();
    let mut imports = Vec::new();
    for (name, item) in component.component_type().imports(engine) {
        match item.ty {
            ComponentItem::Type(_) => {}
            ComponentItem::ComponentInstance(instance) => {
                let functions = instance.exports(engine).filter(|(_, item)| !matches!(item.ty, ComponentItem::Type(_)));
                imports.extend(functions.map(|(function, _)| format!("{name}#{function}")));
            }
            _ => imports.push(name.to_owned()),
        }
    }
    let expected = ["host@0.1.0#emit", "host@0.1.0#emit-remark", "host@0.1.0#too-many-items"];
    assert_eq!(imports, expected.map(|function| format!("wfx:workflow/{function}")));
}

#[tokio::test]
async fn the_engines_own_clock_and_random_functions_cannot_return() {
    let native = "[Date, Date.now, Math.random].every((it) => `${it}`.includes('[native code]')) && typeof agent";
    assert_eq!(RUNTIME.evaluate_bare(native).await.unwrap().unwrap(), "undefined");
    assert_eq!(RUNTIME.evaluate_bare("new Date(5).getTime()").await.unwrap().unwrap(), "5");
    for call in ["Date.now()", "new Date()", "Date()", "Math.random()", "console.log(1)"] {
        let caught = format!("try {{ {call} }} catch {{ 'caught' }}");
        assert_eq!(RUNTIME.evaluate_bare(&caught).await.unwrap(), None, "{call}");
    }
}

#[tokio::test]
async fn the_list_of_globals_is_frozen() {
    let globals = run("return Object.getOwnPropertyNames(globalThis).sort().join(' ')").await;
    let expected = "AggregateError Array ArrayBuffer AsyncDisposableStack BigInt BigInt64Array BigUint64Array Boolean \
        DataView Date DisposableStack Error EvalError FinalizationRegistry Float16Array Float32Array Float64Array \
        Function Infinity Int16Array Int32Array Int8Array Iterator JSON Map Math NaN Number Object Promise Proxy \
        RangeError ReferenceError Reflect RegExp Set SharedArrayBuffer String SuppressedError Symbol SyntaxError \
        TypeError URIError Uint16Array Uint32Array Uint8Array Uint8ClampedArray WeakMap WeakRef WeakSet agent args \
        budget clearTimeout console decodeURI decodeURIComponent encodeURI encodeURIComponent escape eval globalThis \
        isFinite isNaN log parallel parseFloat parseInt phase pipeline setTimeout tool undefined unescape workflow";
    assert_eq!(globals.result(), format!("\"{expected}\""));
}

#[tokio::test]
async fn code_made_at_run_time_cannot_import_either() {
    let imports = "['fs', 'std', '<wfx>', 'test.js'].map((name) => eval(`import('${name}')`))";
    let run =
        run(&format!("return (await Promise.allSettled({imports})).every((it) => it.status === 'rejected')")).await;
    assert_eq!(run.result(), "true");
}

#[test]
fn the_artifact_was_built_from_todays_sources() {
    fn list(path: &str, lines: &mut Vec<String>) {
        match fs::read_dir(repository().join(path)) {
            Ok(entries) => entries
                .map(|entry| entry.unwrap().file_name().into_string().unwrap())
                .filter(|name| !name.starts_with('.') && !["target", "lint.sh"].contains(&name.as_str()))
                .for_each(|name| list(&format!("{path}/{name}"), lines)),
            Err(_) => lines.push(format!("{}  {path}", Hash::of(fs::read(repository().join(path)).unwrap()))),
        }
    }
    let mut sources = Vec::new();
    ["guest-runtime", "wit"].into_iter().for_each(|folder| list(folder, &mut sources));
    let recorded = fs::read_to_string(repository().join("host/sandbox/runtime/sources.sha256")).unwrap();
    let changed: Vec<_> = sources.iter().filter(|line| !recorded.contains(*line)).map(|line| &line[66..]).collect();
    assert!(changed.is_empty(), "run `make guest`: {changed:?} changed after the runtime was sealed");
    assert_eq!(sources.len(), recorded.lines().count(), "run `make guest`: a source was removed");
}

#[test]
fn the_artifact_holds_no_path_of_the_machine_that_built_it() {
    let component = Sealed::current().component().unwrap();
    let text = String::from_utf8_lossy(&component);
    assert!(text.contains("/crates/"), "paths are expected, but remapped");
    for path in ["/home/", "/root", "/Users/", "/tmp/", "/opt/", ".cargo", "/registry/"] {
        assert!(!text.contains(path), "{path}");
    }
}

#[test]
fn only_released_bytes_are_accepted_as_a_runtime() {
    let current = Sealed::current();
    assert_eq!(current.hash(), Hash::of(current.bytes()));
    assert_eq!(Sealed::released(current.bytes().to_vec()).unwrap().hash(), current.hash());
    assert!(Sealed::released([current.bytes(), b"\0"].concat()).is_none());
}

#[test]
fn the_engine_version_is_the_locked_one() {
    let (name, version) = ENGINE.split_once(' ').unwrap();
    let lock = fs::read_to_string(repository().join("Cargo.lock")).unwrap();
    assert!(lock.contains(&format!("name = \"{name}\"\nversion = \"{version}\"\n")), "update ENGINE");
}
