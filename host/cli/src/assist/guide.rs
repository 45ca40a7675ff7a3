//! `guide`: the one guide to writing workflows, which `mcp` and `plan` use too.

use std::fs;
use std::path::PathBuf;

use anyhow::{Context, ensure};
use clap::Args;

use crate::location::Location;
use crate::output::exit::Exit;
use crate::output::terminal;

const SKILL: &str = include_str!("SKILL.md");

#[derive(Args)]
pub struct Guide {
    /// Write it to DIR/wfx/SKILL.md [default: .claude/skills in the workspace]
    #[arg(long, value_name = "DIR")]
    install: Option<Option<PathBuf>>,
    /// Replace a SKILL.md that differs
    #[arg(long, requires = "install")]
    force: bool,
}

/// The guide without its front matter.
pub fn text() -> &'static str {
    SKILL.split_once("\n---\n").map_or(SKILL, |(_, body)| body.trim_start())
}

/// The part of it that is about scripts alone, for a model that cannot run them.
pub fn on_writing() -> &'static str {
    text().split_once("\n## Running").map_or(text(), |(writing, _)| writing)
}

pub fn run(location: &Location, Guide { install, force }: Guide) -> anyhow::Result<Exit> {
    let skills = match install {
        None => return terminal::out(SKILL).map(|()| Exit::Ok),
        Some(None) => location.workspace.clone().unwrap_or_default().join(".claude/skills"),
        Some(Some(dir)) => dir,
    };
    let (folder, path) = (skills.join("wfx"), skills.join("wfx/SKILL.md"));
    let differs = fs::read(&path).is_ok_and(|old| old != SKILL.as_bytes());
    ensure!(force || !differs, "{} exists and differs; --force replaces it", path.display());
    let written = fs::create_dir_all(folder).and_then(|()| fs::write(&path, SKILL));
    written.with_context(|| format!("cannot write {}", path.display()))?;
    terminal::out(&format!("installed {}\n", path.display())).map(|()| Exit::Ok)
}
