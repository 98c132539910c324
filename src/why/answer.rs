//! What `why` gives back.

use serde::Serialize;

use super::{Lead, SoughtName};
use crate::gpu::{Driver, Target};
use crate::inventory::Unchecked;
use crate::report::FileReport;
use crate::rules::Rule;

/// What [`why`](crate::why()) found. It serializes as `docs/why.schema.json` describes.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct Answer {
    pub(super) schema: u32,
    /// The families of messages that the text holds, such as `no-code`.
    pub symptoms: Vec<&'static str>,
    /// The GPUs that it was judged for.
    pub gpus: Vec<Target>,
    /// Where they come from.
    pub gpus_from: Option<Source>,
    /// The driver that it was judged for.
    pub cuda: Option<Driver>,
    /// Where that comes from.
    pub cuda_from: Option<Source>,
    /// What can explain it, the likeliest first.
    pub causes: Vec<Lead>,
    /// The names in the text, and where they are.
    pub names: Vec<SoughtName>,
    /// The rules that could have explained it, were applied, and found nothing that does.
    pub ruled_out: Vec<Rule>,
    /// For a text that is not known: the rules that have warnings, which are not among the causes.
    pub not_ruled_out: Vec<Rule>,
    /// What else gives such a message, where the files are not at fault.
    pub other_causes: Option<&'static str>,
    /// A GPU without code would explain it, and no GPU is known.
    pub needs_gpu: bool,
    /// The files with GPU code that were searched.
    pub files: Vec<FileReport>,
    /// What could not be read.
    pub unchecked: Vec<Unchecked>,
}

/// Who named a GPU or a driver.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Source {
    /// The caller.
    Options,
    /// The error's text or log.
    Text,
    /// The machine that fatlint runs on.
    Machine,
}

impl Answer {
    /// 1 if there is a cause. That stands even if some file could not be read, but "none" then gives 2.
    pub fn exit_code(&self) -> u8 {
        match (self.causes.is_empty(), self.unchecked.is_empty()) {
            (false, _) => 1,
            (true, true) => 0,
            (true, false) => 2,
        }
    }
}
