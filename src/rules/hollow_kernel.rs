//! `hollow-kernel`.

use super::observation::Observation;
use super::view::View;
use crate::gpu::Platform;

pub fn check(_view: &View, _platform: &Platform, _found: &mut Vec<Observation>) {}
