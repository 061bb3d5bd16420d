//! The `loadstone` command.

#![forbid(unsafe_code)]

mod arguments;
mod console;
mod demo;
mod exit;
mod run;

use std::process::ExitCode;

use loadstone_plan::Plan;
use loadstone_results::folder::{Folder, write_summary};

use arguments::Command;
use console::print;
use exit::Exit;

#[global_allocator]
static ALLOCATOR: mimalloc::MiMalloc = mimalloc::MiMalloc;

fn main() -> ExitCode {
    let exit = dispatch(arguments::parse()).unwrap_or_else(|error| Exit::BadInput.because(&error));
    exit.into()
}

/// An error is one of the arguments or the input, met before any load was sent.
fn dispatch(command: Command) -> anyhow::Result<Exit> {
    match command {
        Command::Run(arguments) => run::command(&arguments),
        Command::Demo { out } => demo::command(out),
        Command::Mock(options) => {
            let server = loadstone_mock::Server::bind(*options)?;
            console::exit_on_signals()?;
            print(&format!("The mock is listening on {}\n", server.url()));
            Ok(Exit::unless_failed(server.run()))
        }
        Command::Report { dir } => {
            let summary = Folder::open(&dir)?.summarize()?;
            print(&loadstone_report::terminal::render(&summary, &[]));
            Ok(Exit::unless_failed(write_summary(&dir, &summary)))
        }
        Command::Schema => {
            print(&format!("{:#}\n", Plan::schema()));
            Ok(Exit::Finished)
        }
    }
}
