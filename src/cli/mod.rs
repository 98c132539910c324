//! The command line: one file for each command. Only this module prints or reads the environment.

mod arguments;
mod check;
mod demangle;
mod diff;
mod environment;
mod explain;
mod extract;
mod generate;
mod list;
mod output;
mod progress;
mod support;
mod symbols;
mod uris;
mod why;

use std::process::ExitCode;

use anyhow::{Context, Result};

use crate::gap::TROUBLE;
use crate::report::style::{ERROR, PLAIN};
use arguments::{Arguments, Command};
use output::Terminal;

/// The demanglers recurse once for each level of a name.
const STACK_SIZE: usize = 8 << 20;

pub fn main() -> ExitCode {
    // Windows gives the first thread 1 MiB of stack, where Unix gives it 8.
    if cfg!(windows)
        && let Ok(thread) = std::thread::Builder::new().stack_size(STACK_SIZE).spawn(start)
    {
        return thread.join().unwrap_or(TROUBLE.into());
    }
    start()
}

fn start() -> ExitCode {
    let arguments = Arguments::from_environment();
    let terminal = Terminal::new(&arguments.common);
    ExitCode::from(run(arguments, &terminal).unwrap_or_else(|error| {
        let mut page = terminal.error_page();
        page.styled(&[(ERROR, "error"), (PLAIN, &format!(": {error:#}"))]);
        terminal.print_aside(&page);
        TROUBLE
    }))
}

/// glibc opens a new thread's heap one page at a time, and each step stalls the other threads' page
/// faults. A few large blocks, just under the size that it maps apart, open it once for good.
fn widen_heap() {
    const BLOCKS: usize = 8;
    const BLOCK_SIZE: usize = 120 << 10;
    std::hint::black_box([(); BLOCKS].map(|()| Vec::<u8>::with_capacity(BLOCK_SIZE)));
}

fn run(arguments: Arguments, terminal: &Terminal) -> Result<u8> {
    let jobs = arguments.common.jobs.unwrap_or(0).into();
    let pool = rayon::ThreadPoolBuilder::new().num_threads(jobs).stack_size(STACK_SIZE);
    let pool = pool.start_handler(|_| widen_heap());
    // One thread less to start and wake is a twentieth of a small check.
    pool.use_current_thread().build_global().context("cannot start threads; try fewer with --jobs")?;
    match arguments.command {
        Command::Check(command) => command.run(terminal),
        Command::Support(command) => command.run(terminal),
        Command::Why(command) => command.run(terminal),
        Command::List(command) => command.run(terminal),
        Command::Extract(command) => command.run(terminal),
        Command::Diff(command) => command.run(terminal),
        Command::Demangle(command) => command.run(terminal),
        Command::Explain(command) => command.run(terminal),
        Command::Generate(command) => command.run(terminal),
    }
}
