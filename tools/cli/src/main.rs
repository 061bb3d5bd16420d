//! The `loadstone` command.

#![forbid(unsafe_code)]

mod arguments;
mod console;
mod demo;
mod exit;
mod outputs;
mod run;
mod scenario;
mod search;

use std::process::ExitCode;

use loadstone_plan::Plan;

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
        Command::Scenario(arguments) => scenario::command(&arguments),
        Command::Search(arguments) => search::search(&arguments),
        Command::Sweep(arguments) => search::sweep(&arguments),
        Command::Demo { out } => demo::command(out),
        Command::Mock(options) => {
            let server = loadstone_mock::Server::bind(*options)?;
            console::exit_on_signals()?;
            print(&format!("The mock is listening on {}\n", server.url()));
            Ok(Exit::unless_failed(server.run()))
        }
        Command::Report { dir } => outputs::report(&dir),
        Command::Export(arguments) => outputs::export(&arguments),
        Command::Compare(arguments) => outputs::compare(&arguments),
        Command::Schema => {
            print(&format!("{:#}\n", Plan::schema()));
            Ok(Exit::Finished)
        }
    }
}
