//! The front ends that let a model or another program write and run workflows.

use clap::Subcommand;

use crate::exit::Exit;
use crate::place::Place;

#[derive(Subcommand)]
pub enum Command {}

pub async fn run(_place: &Place, command: Command) -> anyhow::Result<Exit> {
    match command {}
}
