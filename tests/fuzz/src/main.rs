//! The fuzz targets, as one program: `TARGET` names the one to run. A panic, a hang or a broken assertion is a finding.
#![no_main]

mod agents;
mod authoring;
mod mutate;
mod protocol;
mod runs;

use std::sync::LazyLock;

static TARGET: LazyLock<fn(&[u8])> = LazyLock::new(|| match std::env::var("TARGET").as_deref() {
    Ok("journal") => runs::journal,
    Ok("bundle") => runs::bundle,
    Ok("graph") => runs::graph,
    Ok("guest") => runs::guest,
    Ok("definition") => agents::definition,
    Ok("claude") => agents::claude,
    Ok("codex") => agents::codex,
    Ok("rule") => agents::rule,
    Ok("command") => agents::command,
    Ok("index") => agents::index,
    Ok("error") => agents::error,
    Ok("proxy") => agents::proxy,
    Ok("script") => authoring::script,
    Ok("args") => authoring::args,
    Ok("schema") => authoring::schema,
    Ok("answers") => authoring::answers,
    Ok("settings") => authoring::settings,
    Ok("rpc") => protocol::frames,
    _ => panic!("TARGET names no target"),
});

libfuzzer_sys::fuzz_target!(|input: &[u8]| TARGET(input));

libfuzzer_sys::fuzz_mutator!(|data: &mut [u8], size: usize, max_size: usize, seed: u32| {
    let mut rng = fastrand::Rng::with_seed(seed.into());
    // One mutation in four is left to libFuzzer, so that broken JSON is tried too.
    let mutated = if rng.u8(..4) > 0 { mutate::json(&data[..size], &mut rng) } else { None };
    match mutated {
        Some(json) if json.len() <= max_size => {
            data[..json.len()].copy_from_slice(&json);
            json.len()
        }
        _ => libfuzzer_sys::fuzzer_mutate(data, size, max_size),
    }
});
