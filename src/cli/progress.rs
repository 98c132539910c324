//! A spinner on standard error, for work that lasts over a second.

use std::io::{self, IsTerminal};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use indicatif::ProgressBar;

use super::output::Terminal;
use crate::options::{Options, Progress};
use crate::report::text::Verbosity;
use crate::text;

pub fn during<T>(terminal: &Terminal, options: &Options, work: impl FnOnce() -> T) -> T {
    if terminal.verbosity == Verbosity::Quiet || !io::stderr().is_terminal() {
        return work();
    }
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Without the thread the work is only less talkative.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let (mut spinner, mut pause) = (None, Duration::from_secs(1));
            while finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                spinner.get_or_insert_with(ProgressBar::new_spinner).set_message(message(&options.progress));
                spinner.iter().for_each(ProgressBar::tick);
                pause = Duration::from_millis(100);
            }
            spinner.iter().for_each(ProgressBar::finish_and_clear);
        });
        let _running = running;
        work()
    })
}

fn message(progress: &Progress) -> String {
    let files = text::counted(progress.files.load(Relaxed) as usize, "file");
    match progress.unpacked.load(Relaxed) {
        0 => format!("reading: {files}"),
        bytes => format!("reading: {files}, {} unpacked", text::byte_size(bytes)),
    }
}
