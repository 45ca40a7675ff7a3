//! What a run is made from and stored as: JSON workflows, the guest's commands, journals and bundles.

use std::io::Write;

use futures_util::FutureExt;
use wfx_core::{Entry, Ledger, Machine, Options, Reuse, State, Step, Terms, Turn, Walk};
use wfx_engine::graph::Graph;
use wfx_engine::store::{Archive, Chain, Key};
use wfx_engine::{CallDetails, Details, Diff};

pub fn graph(input: &[u8]) {
    let Ok(text) = str::from_utf8(input) else { return };
    match Graph::parse("flow.json", text) {
        // A resume reads the graph back from the journal.
        Ok(graph) => assert_eq!(wfx_core::Json::of(&graph).decode::<Graph>().unwrap().nodes.len(), graph.nodes.len()),
        Err(errors) => assert!(!errors.iter().map(ToString::to_string).collect::<String>().is_empty()),
    }
}

pub fn bundle(input: &[u8]) {
    let mut gzip = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::none());
    // A changed header would never get past its checksum.
    let mut tar = input.to_vec();
    for block in tar.chunks_exact_mut(512).filter(|block| block[257..].starts_with(b"ustar")) {
        let mut header = tar::Header::from_byte_slice(block).clone();
        header.set_cksum();
        block.copy_from_slice(header.as_bytes());
    }
    gzip.write_all(&tar).unwrap();
    for bundle in [input, &gzip.finish().unwrap()] {
        if let Ok(archive) = Archive::read_bundle(bundle) {
            let mut again = Vec::new();
            archive.write_bundle(None, &mut again).now_or_never().unwrap().unwrap();
            let files = |it: Archive| (it.journal, it.script, it.state, it.blobs, it.runtime);
            assert_eq!(files(Archive::read_bundle(&*again).unwrap()), files(archive.clone()));
            _ = archive.decode().and_then(|journal| archive.check_files(&journal));
        }
    }
}

/// Anyone can chain and sign any records, so the records are also taken as they are.
pub fn journal(input: &[u8]) {
    _ = Archive { journal: input.into(), ..Archive::default() }.decode();
    let text = String::from_utf8_lossy(input);
    let mut entries: Vec<_> = text.lines().filter_map(|line| Entry::parse(line).ok()).collect();
    if let Err(misplaced) = State::of(&entries) {
        entries.truncate(misplaced.line as usize - 1);
    }
    if let Ok(state) = State::of(&entries) {
        use_run(state, entries);
    }
}

/// Whatever the host accepts from a guest, the core can record.
pub fn guest(input: &[u8]) {
    let frozen = include_str!("../../fixtures/failed/journal.jsonl").lines().next().unwrap();
    let mut ledger = Ledger::begin(serde_json::from_str(frozen).unwrap(), Default::default(), 0);
    ledger.turn(wfx_engine::sandbox::forged_turn(&String::from_utf8_lossy(input)).unwrap_or_default());
    let entries = ledger.take_batch();
    use_run(ledger.state().clone(), entries);
}

/// Stores a run and reads it back, shows it, forks it and carries it on.
fn use_run(state: State, mut entries: Vec<Entry>) {
    let batch = Chain::new(state.id().clone()).write(&mut entries, &state, &Key::from_seed([1; 32]));
    let archive = Archive { journal: batch.lines, blobs: batch.blobs, ..Archive::default() };
    assert_eq!(archive.read_on(&mut Chain::new(state.id().clone())).unwrap().len(), entries.len());

    Details::of(&state, state.summary());
    state.calls.iter().for_each(|call| _ = CallDetails::of(&state, call, state.status()));
    assert!(Diff::of((&state, state.summary()), (&state, state.summary())).changes.is_empty());

    let terms_of = |call: &wfx_core::Issued, _: &Options| {
        Ok(Terms { context: state.call(call.seq).context.unwrap_or_default(), writes: true, ..Terms::default() })
    };
    let mut fork = Ledger::begin((*state.header).clone(), (*state.setup).clone(), 0);
    let commands = state.calls.iter().map(|call| wfx_core::Command::Agent((*call.issued).clone()));
    fork.turn(Turn { commands: commands.collect(), ..Turn::default() });
    let reuse = Reuse { keep_failures: entries.len().is_multiple_of(2), ..Reuse::default() };
    let mut walk = Walk::new(fork, &state, &entries, &reuse);
    while let Step::Deliver(_) = walk.step(&terms_of) {}
    walk.preview();

    let mut machine = Machine::new(walk.ledger, false, wfx_core::Abilities::default());
    while let Step::Deliver(_) | Step::Start(_) | Step::Arm(_) = machine.step(&terms_of, || true) {}
}
