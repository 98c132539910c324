//! `launch-limit`.

use super::observation::Observation;
use crate::gpu::Platform;
use crate::model::Binary;

pub fn check(_binary: &Binary, _platform: &Platform, _found: &mut Vec<Observation>) {}
