//! `fatlint why`.

mod log;
mod page;

use std::path::{Path, PathBuf};

use anyhow::{Result, ensure};
use clap::Args;

use super::arguments::{Format, PlatformFlags, Reading};
use super::output::Terminal;
use super::{environment, progress};
use crate::options::Options;
use crate::scan::Input;
use crate::why::{self, Source};

const EXAMPLES: &str = "\
Examples:
  fatlint why \"no kernel image is available for execution on the device\"
  fatlint why \"Cannot find Symbol with name: _Z4foldILi64EEvPi\" .venv
  fatlint why 'fold<64>' build/
  python train.py 2>&1 | fatlint why - .venv
  fatlint why link.log build/*.o

Exit status: 1 if it found something that can explain the text; else 2 if something could not be
read, and 0 if all was.";

/// Explain an error line, a log or a kernel's name: which package or file, and what to do
#[derive(Args)]
#[command(after_help = EXAMPLES)]
pub struct Why {
    /// An error line; a name that is mangled, demangled or cut short; a log file, which may be
    /// compressed or a pipe; or - to read a log from standard input
    #[arg(allow_hyphen_values = true)]
    text: String,
    /// Where to look: anything that `check` reads [default: the active virtualenv or conda environment]
    #[arg(value_name = "PATH")]
    paths: Vec<PathBuf>,
    /// How to write the answer
    #[arg(long, default_value = "text", ignore_case = true)]
    format: Format,
    #[command(flatten)]
    platform: PlatformFlags,
    #[command(flatten)]
    reading: Reading,
}

impl Why {
    pub fn run(self, terminal: &Terminal) -> Result<u8> {
        let paths = environment::paths_or_active(&self.paths)?;
        let paths: Vec<&Path> = paths.iter().map(PathBuf::as_path).collect();
        ensure!(
            self.text != "-" || !paths.contains(&Path::new("-")),
            "standard input cannot be both the log and the place to look"
        );
        let mut options = self.reading.options()?;
        self.platform.apply(&mut options, false)?;
        let clues = log::clues(&self.text)?;

        let mut machine = Options::default();
        if options.gpus.is_empty() && clues.gpus().is_empty() {
            environment::take_this_machine(&mut machine)?;
        }
        let takes_its_driver = !machine.gpus.is_empty() && options.cuda.is_none() && clues.driver().is_none();
        options.gpus.extend(machine.gpus.iter().cloned());
        if takes_its_driver {
            options.cuda = machine.cuda;
        }

        let mut answer =
            progress::during(terminal, &options, || why::run(&clues, Input::Paths(&paths), &options));
        if !machine.gpus.is_empty() {
            answer.gpus_from = Some(Source::Machine);
        }
        if takes_its_driver {
            answer.cuda_from = machine.cuda.map(|_| Source::Machine);
        }
        terminal.print_result(self.format, &answer, |page| page::write(page, &answer, terminal.verbosity))?;
        Ok(answer.exit_code())
    }
}
