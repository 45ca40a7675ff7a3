//! A verifier and a forger, written from `docs/journal.md` and sharing no code with wfx.

use std::collections::BTreeMap;
use std::path::{Path, PathBuf};

use ed25519_dalek::{Signature, Signer, SigningKey, VerifyingKey};
use serde_json::{Value, json};
use sha2::{Digest, Sha256};

pub type Files = BTreeMap<PathBuf, Vec<u8>>;

const SIGNED: [&str; 5] = ["opened", "decided", "checkpoint", "paused", "ended"];
const SIGNATURE: &str = r#","signature":""#;

pub fn hash(bytes: impl AsRef<[u8]>) -> String {
    hex::encode(Sha256::digest(bytes))
}

fn statement(header: &Value, line: usize, body: &str) -> String {
    format!("wfx journal {}\n{}\n{line}\n{}\n", header["format"], header["id"].as_str().unwrap(), hash(body))
}

fn is_signed(record: &Value) -> bool {
    SIGNED.iter().any(|kind| record["type"] == *kind)
}

fn unhex<const N: usize>(digits: &Value) -> [u8; N] {
    hex::decode(digits.as_str().unwrap()).unwrap().try_into().unwrap()
}

pub fn parse(journal: &str) -> Vec<Value> {
    journal.lines().map(|line| serde_json::from_str(line).unwrap()).collect()
}

/// Panics unless the hashes and signatures of a finished run hold. Returns its records, with their large fields.
pub fn verify(files: &Files) -> Vec<Value> {
    let journal = str::from_utf8(&files[Path::new("journal.jsonl")]).unwrap();
    let mut records = parse(journal);
    let (header, mut head) = (records[0].clone(), "0".repeat(64));
    assert!(header["type"] == "run" && header["format"].as_u64() <= Some(2));
    assert_eq!(header["script"], hash(&files[Path::new("script.js")]));
    if let Some(runtime) = files.get(Path::new("runtime.wasm.gz")) {
        assert_eq!(header["runtime"], hash(runtime));
    }
    for (at, (line, record)) in journal.lines().zip(&mut records).enumerate() {
        assert_eq!(record["prev"], std::mem::replace(&mut head, hash(line)));
        assert_eq!(record.get("signer").is_some(), is_signed(record));
        if is_signed(record) {
            let body = line.rsplit_once(SIGNATURE).unwrap().0;
            let key = VerifyingKey::from_bytes(&unhex(&record["signer"])).unwrap();
            let signature = Signature::from_bytes(&unhex(&record["signature"]));
            key.verify_strict(statement(&header, at + 1, body).as_bytes(), &signature).unwrap();
        }
        for field in record.as_object_mut().unwrap().values_mut() {
            if let Some(name) = field["$blob"].as_str() {
                let blob = &files[&Path::new("outputs").join(name)];
                assert_eq!(hash(blob), name);
                *field = serde_json::from_slice(blob).unwrap();
            }
        }
        if record["type"] == "transcript_closed" {
            let name = format!("transcripts/{}-{}.jsonl", record["seq"], record["attempt"]);
            let length = record["transcript"]["bytes"].as_u64().unwrap() as usize;
            assert_eq!(record["transcript"]["hash"], hash(&files[Path::new(&name)][..length]));
        }
    }
    let ended = records.last().unwrap();
    let state: Value = serde_json::from_slice(&files[Path::new("state.json")]).unwrap();
    assert_eq!(state["journal"], json!({ "records": records.len(), "bytes": journal.len(), "head": head }));
    assert_eq!(
        [&ended["type"], &ended["status"], &ended["result"]],
        [&json!("ended"), &state["status"], &state["result"]]
    );
    records
}

/// A journal of these records with a sound chain. It is signed by `key`, or else keeps the old signatures.
pub fn rechain(records: &[Value], key: Option<&SigningKey>) -> String {
    let (mut journal, mut head) = (String::new(), "0".repeat(64));
    for (at, mut record) in records.iter().cloned().enumerate() {
        record["prev"] = head.into();
        let line = match key.filter(|_| is_signed(&record)) {
            Some(key) => {
                record["signer"] = hex::encode(key.verifying_key()).into();
                record.as_object_mut().unwrap().shift_remove("signature");
                let whole = record.to_string();
                let body = whole.strip_suffix('}').unwrap();
                let signature = key.sign(statement(&records[0], at + 1, body).as_bytes());
                format!("{body}{SIGNATURE}{}\"}}", hex::encode(signature.to_bytes()))
            }
            None => record.to_string(),
        };
        head = hash(&line);
        journal += &(line + "\n");
    }
    journal
}
