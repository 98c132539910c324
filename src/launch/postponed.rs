//! The launches without a constant size. Most are of this kind, and none can pass a limit, so they
//! are followed to their kernels only once another launch has: the host may choose them in its place.

use super::api::Request;
use super::calls::{self, Call, Following};
use super::constants::Evaluator;
use super::entry_points::EntryPoints;
use super::stubs::Kernels;
use crate::host::{Cpu, Functions, Image};
use crate::machine::x86::X86;
use crate::machine::{Aarch64, Decoder};
use crate::model::Launches;

pub struct Postponed {
    /// The last byte of each call.
    sites: Vec<u64>,
    kernels: Kernels,
    entry_points: EntryPoints,
}

impl Postponed {
    /// `None` if no call was put off.
    pub(super) fn among(calls: &[Call], entry_points: EntryPoints, kernels: Kernels) -> Option<Self> {
        let postponed = calls.iter().filter(|call| matches!(call.request, Request::Postponed));
        let sites: Vec<u64> = postponed.map(|call| call.site.end.wrapping_sub(1)).collect();
        (!sites.is_empty()).then_some(Self { sites, kernels, entry_points })
    }

    pub fn add_to<'a>(&self, launches: &mut Launches<'a>, image: &Image<'a>) {
        let calls = match image.cpu {
            Some(Cpu::X86_64) => self.follow(image, || X86::new(image)),
            Some(Cpu::Aarch64) => self.follow(image, || Aarch64::new(image)),
            None => Vec::new(),
        };
        super::record(&calls, image, &self.kernels, launches);
    }

    fn follow<D: Decoder>(&self, image: &Image, new_decoder: impl Fn() -> D + Sync) -> Vec<Call> {
        let new_evaluator = || Evaluator::new(image, &self.entry_points, new_decoder());
        calls::at_sites(&self.sites, &Functions::of(image), &self.kernels, new_evaluator, Following::Every)
    }
}
