//! `changes`, `apply`, `undo` and `reverse`.

use std::io::IsTerminal;

use clap::Args;
use wfx_engine::agents::FileStat;
use wfx_engine::{Edit, EditRequest, Edited, FileProblem};

use crate::location::{Location, NamedRun};
use crate::output::exit::Exit;
use crate::output::terminal::{self, count, safe_line};

#[derive(Args)]
pub struct Show {
    #[arg(default_value = "latest")]
    pub run: String,
    /// Show only this call's changes
    #[arg(long, value_name = "LABEL|SEQ")]
    pub call: Option<String>,
    /// Print the lines added and removed in each file
    #[arg(long, conflicts_with = "json")]
    pub stat: bool,
    /// Print one JSON object, with the files of each call
    #[arg(long)]
    pub json: bool,
}

// The arguments of `reverse`, which `apply` and `undo` have too.
#[derive(Args)]
pub struct WholeRun {
    pub run: String,
    /// Say what would change, and change nothing
    #[arg(long)]
    pub dry_run: bool,
    /// Print one JSON object
    #[arg(long)]
    pub json: bool,
}

#[derive(Args)]
pub struct SomeCalls {
    #[command(flatten)]
    pub whole: WholeRun,
    /// Only this call's changes (repeatable)
    #[arg(long, value_name = "LABEL|SEQ")]
    pub call: Vec<String>,
}

pub async fn show(location: &Location, Show { run, call, stat, json }: Show) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(&run).await?;
    let changes = match location.client()? {
        Some(client) => client.changes(&id, call.as_deref()).await?,
        None => engine.changes(&id, call.as_deref()).await?,
    };
    if json {
        return terminal::out_json(&changes).map(|()| Exit::Ok);
    }
    if changes.stat.is_empty() {
        terminal::say("there are no changes to show\n");
    } else if stat {
        terminal::out(&stat_table(&changes.stat))?;
    } else if std::io::stdout().is_terminal() {
        terminal::out_untrusted(&String::from_utf8_lossy(&changes.patch))?;
    } else {
        terminal::out_bytes(&changes.patch)?;
    }
    say_caveats(&changes.skipped, &changes.notes);
    Ok(Exit::Ok)
}

pub async fn edit(location: &Location, edit: Edit, args: WholeRun, calls: Vec<String>) -> anyhow::Result<Exit> {
    let NamedRun { location, engine, id } = location.find_run(&args.run).await?;
    let request = EditRequest { calls, dry_run: args.dry_run };
    let edited = match location.client()? {
        Some(client) => client.edit(&id, edit, &request).await?,
        None => engine.edit(&id, edit, &request).await?,
    };
    if args.json {
        terminal::out_json(&edited)?;
    } else {
        print_edited(&edited, &location.advice(&engine).command("reverse", &id))?;
    }
    Ok(if edited.conflicts.is_empty() { Exit::Ok } else { Exit::Failed })
}

fn print_edited(edited: &Edited, reverse: &str) -> anyhow::Result<()> {
    for file in &edited.files {
        terminal::out(&format!("{:8}{}\n", safe_line(&file.change), safe_line(&file.path.to_string())))?;
    }
    for conflict in &edited.conflicts {
        terminal::say(&format!("conflict: {}\n", safe_line(&conflict.message)));
    }
    say_caveats(&edited.skipped, &edited.notes);
    let files = count(edited.files.len() as u64, "file");
    terminal::say(&if !edited.conflicts.is_empty() {
        "Nothing was changed, because of these conflicts.\n".into()
    } else if edited.files.is_empty() {
        "There is nothing to change.\n".into()
    } else if edited.dry_run {
        format!("{files} would change.\n")
    } else {
        format!("{files} changed. To take that back: {reverse}\n")
    });
    Ok(())
}

fn say_caveats(skipped: &[FileProblem], notes: &[String]) {
    for file in skipped {
        terminal::say(&format!("skipped: {}\n", safe_line(&file.message)));
    }
    for note in notes {
        terminal::say(&format!("note: {}\n", safe_line(note)));
    }
}

fn stat_table(files: &[FileStat]) -> String {
    let rows = files.iter().map(|file| {
        let lines =
            if file.is_binary { "binary".into() } else { format!("+{} -{}", file.added_lines, file.removed_lines) };
        [safe_line(&file.path.to_string()), lines]
    });
    let added: usize = files.iter().map(|file| file.added_lines).sum();
    let removed: usize = files.iter().map(|file| file.removed_lines).sum();
    format!("{}{}, +{added} -{removed}\n", terminal::table(["FILE", "LINES"], rows), count(files.len() as u64, "file"))
}
