//! No change to a finished run passes the audit.

use ed25519_dalek::SigningKey;
use serde_json::json;

use super::verifier::{parse, rechain, verify};
use super::*;

/// A finished run with records of many types, and its journal.
fn recorded() -> (Project, String) {
    let project = project("bad) exit 1 ;;");
    let script = "
        phase('Work')
        const found = await parallel([() => agent('yes'), () => agent('bad', { retries: 0 }), () => workflow('child')])
        await new Promise((go) => setTimeout(go, 1))
        return [found, await agent('ok?', { agentType: 'human', label: 'ask' })]";
    project.write(".claude/workflows/child.js", "log('in the child')").exec(script, AGENT, &[]).exits(4);
    project.wfx(&["answer", "latest", "ask", "fine"]).exits(0);
    project.resume(&[]).exits(3);
    asked(&project);
    let journal = project.read(latest(&project).join(JOURNAL));
    (project, journal)
}

/// Audits a copy of the latest run for each journal, in one process.
fn audits(project: &Project, journals: &[String], with_state: bool, flags: &[&str]) -> Vec<Value> {
    let original = latest(project);
    let copies = journals.iter().enumerate().map(|(n, journal)| {
        let copy = copy_run(&original, project, format!("copies/{n}"));
        project.write(copy.join(JOURNAL), journal);
        if !with_state {
            fs::remove_file(copy.join("state.json")).unwrap();
        }
        copy
    });
    let copies: Vec<_> = copies.collect();
    let names: Vec<_> = copies.iter().map(|copy| text(copy)).collect();
    let output = project.wfx(&[&["replay", "--json"], flags, &names].concat());
    assert!(matches!(output.code, 0 | 4 | 5), "{:.3000}", output.stderr);
    let audits: Vec<_> = parse(&output.stdout).into_iter().map(|report| report["audit"].clone()).collect();
    assert_eq!(audits.len(), journals.len());
    audits
}

#[track_caller]
fn assert_all_fail(audits: &[Value], journals: &[String]) {
    for (audit, journal) in audits.iter().zip(journals) {
        assert!(audit["holds"] == false && audit["finding"].is_object(), "{audit}\n{journal}");
    }
}

/// Each record changed, dropped, doubled, and swapped with the next.
fn edits(records: &[Value]) -> Vec<Vec<Value>> {
    let mut edits = Vec::new();
    for at in 0..records.len() {
        let mut edit = |change: &dyn Fn(&mut Vec<Value>)| {
            edits.push(records.to_vec());
            change(edits.last_mut().unwrap());
        };
        edit(&|records| records[at]["at"] = 1.into());
        edit(&|records| records.insert(at, records[at].clone()));
        // Dropping the last record is cutting the journal.
        if at + 1 < records.len() {
            edit(&|records| drop(records.remove(at)));
            edit(&|records| records.swap(at, at + 1));
        }
    }
    edits
}

fn forger() -> SigningKey {
    SigningKey::from_bytes(&[7; 32])
}

#[test]
fn the_documented_format_is_the_one_that_wfx_writes_and_reads() {
    let (project, journal) = recorded();
    verify(&files(&latest(&project)));
    project.wfx(&["export", "latest", "-o", "run.wfx"]).exits(0);
    let mut bundle =
        tar::Archive::new(flate2::read::GzDecoder::new(fs::File::open(project.dir().join("run.wfx")).unwrap()));
    bundle.unpack(project.dir().join("unpacked")).unwrap();
    verify(&files(&project.dir().join("unpacked")));

    assert_eq!(rechain(&parse(&journal), Some(&own_key(&project))), journal);
}

#[test]
fn every_changed_dropped_doubled_or_reordered_record_fails_also_when_rechained() {
    let (project, journal) = recorded();
    let edits = edits(&parse(&journal));
    let plain = edits.iter().map(|records| records.iter().map(|record| format!("{record}\n")).collect());
    let journals: Vec<_> = plain.chain(edits.iter().map(|records| rechain(records, None))).collect();
    println!("{} records, {} edited journals", journal.lines().count(), journals.len());
    assert_all_fail(&audits(&project, &journals, false, &[]), &journals);
}

#[test]
fn a_changed_byte_fails_anywhere_in_the_last_record() {
    let (project, journal) = recorded();
    let last = journal.trim_end().rfind('\n').unwrap() + 1;
    let changed = (last..journal.len() - 1).step_by(3).map(|at| {
        let mut bytes = journal.clone().into_bytes();
        bytes[at] ^= if bytes[at].is_ascii_alphabetic() { 0x20 } else { 1 };
        String::from_utf8(bytes).unwrap()
    });
    let journals: Vec<_> = changed.chain([format!("{journal}\n"), format!("{journal}{{")]).collect();
    assert_all_fail(&audits(&project, &journals, false, &[]), &journals);
}

#[test]
fn a_cut_journal_fails_and_without_its_state_is_at_best_unfinished() {
    let (project, journal) = recorded();
    let ends = journal.match_indices('\n').flat_map(|(at, _)| [at - 20, at, at + 1]);
    let journals: Vec<_> = ends.filter(|&end| end < journal.len()).map(|end| journal[..end].to_owned()).collect();
    assert_all_fail(&audits(&project, &journals, true, &[]), &journals);
    let audits = audits(&project, &journals, false, &[]);
    assert!(audits.iter().all(|audit| audit["holds"] == false));
    assert!(audits.last().unwrap()["notes"][0].as_str().unwrap().contains("no signature covers"));
}

#[test]
fn a_consistent_forgery_holds_under_the_forgers_name_and_fails_under_trust() {
    let (project, journal) = recorded();
    let forged = [rechain(&parse(&journal.replace("\"fine\"", "\"great\"")), Some(&forger()))];
    let audit = &audits(&project, &forged, false, &[])[0];
    assert_eq!((&audit["holds"], &audit["signers"]), (&json!(true), &json!([hex::encode(forger().verifying_key())])));
    let key = project.wfx(&["key"]).stdout;
    project.wfx(&["replay", "copies/0", "--trust", key.trim()]).exits(5).says("not a trusted key");
    project.wfx(&["replay", "latest", "--trust", key.trim()]).exits(0);
}

#[test]
fn a_signed_forgery_that_the_script_would_not_make_is_shown_as_a_diff() {
    let (project, journal) = recorded();
    let forgeries = [
        (r#""prompt":"yes""#, r#""prompt":"no""#),
        (r#"{"ok":"yes"}"#, r#"{"ok":"no"}"#),
        (r#""status":"degraded""#, r#""status":"completed""#),
        ("log('in the child')", "log('elsewhere')"),
    ];
    let journals = forgeries.map(|(from, to)| rechain(&parse(&journal.replace(from, to)), Some(&forger())));
    assert_all_fail(&audits(&project, &journals, false, &[]), &journals);
    let shown =
        project.wfx(&["replay", "copies/0"]).exits(5).says("the script does not do what the journal says").stdout;
    let has = |sign, value| shown.lines().any(|line| line.trim_start().starts_with(sign) && line.contains(value));
    assert!(has('-', "\"no\"") && has('+', "\"yes\""), "{shown}");
}

#[test]
fn a_run_of_another_runtime_and_engine_replays_with_notes() {
    let (project, journal) = recorded();
    let mut records = parse(&journal);
    (records[0]["runtime"], records[0]["engine"]) = ("1".repeat(64).into(), "wasmtime 1".into());
    audits(&project, &[rechain(&records, Some(&forger()))], false, &[]);
    project.wfx(&["replay", "copies/0"]).exits(0).says("the current one was used").says("headroom");
}

#[test]
fn a_well_signed_journal_of_nonsense_is_never_a_panic() {
    let (project, journal) = recorded();
    let (records, mut rng) = (parse(&journal), fastrand::Rng::with_seed(1));
    let odd = [json!(0), json!(2), json!(u32::MAX), json!(u64::MAX), json!(null), json!("é"), json!({ "ok": null })];
    let mut edits = edits(&records);
    edits.extend((0..100).map(|_| {
        let mut records = records.clone();
        let record = records[rng.usize(2..journal.lines().count())].as_object_mut().unwrap();
        let at = rng.usize(1..record.len());
        *record.values_mut().nth(at).unwrap() = rng.choice(&odd).unwrap().clone();
        records
    }));
    edits.retain(|records| records[0]["type"] == "run");
    let journals: Vec<_> = edits.iter().map(|records| rechain(records, Some(&forger()))).collect();
    // With a script, the journal goes through the fork's walk as well as the replay.
    let audits = audits(&project, &journals, false, &["--script", "flow.js"]);
    assert!(audits.iter().filter(|audit| audit["holds"] == false).count() > journals.len() / 3);
}

#[test]
fn watching_a_journal_that_names_a_call_it_never_made_is_an_error() {
    let (project, journal) = recorded();
    let mut records = parse(&journal);
    records.iter_mut().rfind(|record| record["type"] == "settled").unwrap()["seq"] = 99.into();
    project.write(latest(&project).join(JOURNAL), rechain(&records, Some(&forger())));
    project.wfx(&["watch", text(&latest(&project))]).exits(2).says("no such call");
}

#[test]
fn the_other_files_must_agree_with_the_journal() {
    let (project, _) = recorded();
    for (file, from, to) in [
        ("script.js", "Work", "Play"),
        ("state.json", "degraded", "completed"),
        ("state.json", "fine", "great"),
        ("state.json", r#""failed":1"#, r#""failed":0"#),
        ("state.json", "{", "["),
    ] {
        let path = copy_run(&latest(&project), &project, "copy").join(file);
        project.write(&path, project.read(&path).replace(from, to)).wfx(&["replay", "./copy"]).exits(5).says(file);
    }
}
