//! `ui` and `report`: the panel on loopback, and as one file.

use clap::Subcommand;

use crate::exit::Exit;
use crate::place::Place;

#[derive(Subcommand)]
pub enum Command {}

pub async fn run(_place: &Place, command: Command) -> anyhow::Result<Exit> {
    match command {}
}
