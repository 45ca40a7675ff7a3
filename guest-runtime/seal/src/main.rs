//! Seals the compiled guest: runs its prelude, snapshots it, and wraps it as a component whose WASI functions trap.

mod snapshot;

use std::io::Write;
use std::{env, fs};

use anyhow::{Context, Result, bail};
use flate2::Compression;
use flate2::write::GzEncoder;
use wasm_encoder::reencode::{Reencode, RoundtripReencoder};
use wasm_encoder::{CodeSection, ExportKind, ExportSection, Function, FunctionSection, Module, TypeSection};
use wasmparser::{Parser, Payload, TypeRef};
use wit_component::ComponentEncoder;

const WASI: &str = "wasi_snapshot_preview1";

fn main() -> Result<()> {
    let args: Vec<String> = env::args().skip(1).collect();
    let [output, guest, prelude @ ..] = args.as_slice() else { bail!("usage: wfx-seal OUTPUT GUEST PRELUDE...") };
    let read = |path: &String| fs::read(path).with_context(|| format!("cannot read {path}"));
    let guest = snapshot::take(&read(guest)?, &prelude.iter().map(read).collect::<Result<Vec<_>>>()?)?;
    let component =
        ComponentEncoder::default().validate(true).module(&guest)?.adapter(WASI, &traps(&guest)?)?.encode()?;

    let mut gzip = GzEncoder::new(Vec::new(), Compression::best());
    gzip.write_all(&component)?;
    Ok(fs::write(output, gzip.finish()?)?)
}

/// A module that exports each WASI function that `guest` imports, with `unreachable` for a body.
fn traps(guest: &[u8]) -> Result<Vec<u8>> {
    let (mut types, mut functions) = (TypeSection::new(), FunctionSection::new());
    let (mut exports, mut code) = (ExportSection::new(), CodeSection::new());
    let mut trap = Function::new([]);
    trap.instructions().unreachable().end();
    for payload in Parser::new(0).parse_all(guest) {
        match payload? {
            Payload::TypeSection(section) => RoundtripReencoder.parse_type_section(&mut types, section)?,
            Payload::ImportSection(section) => {
                for import in section.into_imports() {
                    if let wasmparser::Import { module: WASI, name, ty: TypeRef::Func(ty) } = import? {
                        exports.export(name, ExportKind::Func, functions.len());
                        functions.function(ty);
                        code.function(&trap);
                    }
                }
            }
            _ => {}
        }
    }
    let mut module = Module::new();
    module.section(&types).section(&functions).section(&exports).section(&code);
    Ok(module.finish())
}
