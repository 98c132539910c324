//! `interposed-kernel`.

use super::observation::Observation;
use crate::gpu::Platform;
use crate::input::Origin;
use crate::scan::{LinkedFiles, Scanned};
use crate::settings::Settings;

pub fn check(_scanned: &Scanned, _platform: &Platform, _found: &mut Vec<Observation>) {}

pub fn across_files(
    _linked: &LinkedFiles,
    _settings: &Settings,
    _platform: &Platform,
) -> Vec<(Origin, Observation)> {
    Vec::new()
}
