//! The flags that give a script its args.

use std::io::Read;
use std::path::{Path, PathBuf};

use anyhow::{Context, ensure};
use clap::Args;
use indexmap::IndexMap;
use wfx_core::{Json, Limits};
use wfx_engine::Request;

#[derive(Args, Clone, Default)]
#[command(next_help_heading = "The script")]
pub struct ScriptArgs {
    /// Its args, as JSON
    #[arg(long, value_name = "JSON", allow_hyphen_values = true, conflicts_with = "args_file")]
    args: Option<String>,
    /// Its args, as a file of JSON, or - for stdin
    #[arg(long, value_name = "FILE")]
    args_file: Option<PathBuf>,
    /// Its args, as one string
    #[arg(long, value_name = "TEXT", allow_hyphen_values = true)]
    #[arg(conflicts_with_all = ["args", "args_file", "arg", "arg_file"])]
    args_text: Option<String>,
    /// One field of its args: a string, or of the type that the script declares (repeatable)
    #[arg(long, value_name = "KEY=VALUE", value_parser = key_and_value)]
    arg: Vec<(String, String)>,
    /// The same, with the value in a file, or - for stdin (repeatable)
    #[arg(long, value_name = "KEY=PATH", value_parser = key_and_value)]
    arg_file: Vec<(String, String)>,
}

impl ScriptArgs {
    /// The files that the args are read from.
    pub fn files(&self) -> impl Iterator<Item = &Path> {
        self.arg_file.iter().map(|(_, path)| Path::new(path)).chain(self.args_file.as_deref())
    }

    /// The request, with these args. It may read stdin, so call it once.
    pub fn added_to(&self, request: Request, limits: &Limits) -> anyhow::Result<Request> {
        let is_script_piped = request.script.is_some() && request.file.as_deref() == Some(STDIN_SCRIPT);
        let readers = self.files().filter(|path| *path == "-").count() + usize::from(is_script_piped);
        ensure!(readers <= 1, "only one input can come from stdin; put the others in files");

        let whole = self.whole(limits)?;
        let mut texts = self.arg.clone();
        for (key, path) in &self.arg_file {
            texts.push((key.clone(), read(Path::new(path), limits)?));
        }
        if texts.is_empty() {
            return Ok(Request { args: whole, ..request });
        }
        let keep_other_args = request.resume.is_some() && whole.is_none();
        let file_args = self.arg_file.iter().map(|(key, _)| key.clone()).collect();
        let mut fields: IndexMap<String, Json> = match whole {
            Some(whole) => whole.decode().ok().context("--arg and --arg-file can be added only to a JSON object")?,
            None => IndexMap::new(),
        };
        let mut text_args = Vec::new();
        for (key, text) in texts {
            ensure!(!text_args.contains(&key), "the arg {key:?} is given twice; for a list, use --args with JSON");
            fields.insert(key.clone(), Json::of(&text));
            text_args.push(key);
        }
        Ok(Request { args: Some(Json::of(&fields)), text_args, file_args, keep_other_args, ..request })
    }

    fn whole(&self, limits: &Limits) -> anyhow::Result<Option<Json>> {
        if let Some(text) = &self.args {
            return Json::parse(text).map(Some).context("--args is not JSON (for plain text, use --args-text)");
        }
        if let Some(path) = &self.args_file {
            return Json::parse(&read(path, limits)?)
                .map(Some)
                .with_context(|| format!("{} is not JSON", path.display()));
        }
        Ok(self.args_text.as_ref().map(Json::of))
    }
}

/// What errors call a script that comes from stdin.
pub const STDIN_SCRIPT: &str = "stdin.js";

fn key_and_value(field: &str) -> Result<(String, String), &'static str> {
    let (key, value) = field.split_once('=').ok_or("it takes KEY=VALUE")?;
    Ok((key.into(), value.into()))
}

/// A file's text without its byte order mark.
fn read(path: &Path, limits: &Limits) -> anyhow::Result<String> {
    let read = || {
        let file: Box<dyn Read> =
            if path == "-" { Box::new(std::io::stdin()) } else { Box::new(std::fs::File::open(path)?) };
        wfx_engine::read_text(file, limits.text)
    };
    let text = read().with_context(|| format!("cannot read {}", path.display()))?;
    Ok(text.trim_start_matches('\u{feff}').into())
}
