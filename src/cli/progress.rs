//! A line of progress on standard error, for work that lasts over a second.

use std::io::{self, IsTerminal, Write};
use std::sync::atomic::Ordering::Relaxed;
use std::sync::mpsc::{self, RecvTimeoutError};
use std::thread;
use std::time::Duration;

use super::output::Terminal;
use crate::options::Options;
use crate::report::text::Verbosity;
use crate::settings::Progress;
use crate::text;

const FIRST_PAUSE: Duration = Duration::from_secs(1);
const LATER_PAUSES: Duration = Duration::from_millis(100);

pub fn during<T>(terminal: &Terminal, options: &Options, work: impl FnOnce() -> T) -> T {
    if terminal.verbosity == Verbosity::Quiet || !io::stderr().is_terminal() {
        return work();
    }
    let (running, finished) = mpsc::channel::<()>();
    thread::scope(|scope| {
        // Without the thread the work is only less talkative.
        let _ = thread::Builder::new().spawn_scoped(scope, move || {
            let mut pause = FIRST_PAUSE;
            while finished.recv_timeout(pause) == Err(RecvTimeoutError::Timeout) {
                redraw(&message(&options.progress));
                pause = LATER_PAUSES;
            }
            if pause != FIRST_PAUSE {
                redraw("");
            }
        });
        let _running = running;
        work()
    })
}

fn redraw(line: &str) {
    let _ = write!(io::stderr(), "\r{line:48}\r");
}

fn message(progress: &Progress) -> String {
    let files = text::counted(progress.files.load(Relaxed) as usize, "file");
    match progress.unpacked.load(Relaxed) {
        0 => format!("reading: {files}"),
        bytes => format!("reading: {files}, {} unpacked", text::byte_size(bytes)),
    }
}
