//! Questions about the first few instructions of a function.

use super::{Decoder, Flow, Machine};
use crate::host::Image;

const LONGEST_CHAIN_OF_THUNKS: usize = 4;
const LONGEST_PROLOGUE: usize = 48;
const CALLER: u64 = 0x7c00_0000_0000;

/// Where a call to `function` ends up, past PLT entries, veneers and incremental linking's jumps.
pub fn behind_thunks(decoder: &mut impl Decoder, mut function: u64) -> u64 {
    for _ in 0..LONGEST_CHAIN_OF_THUNKS {
        match decoder.thunk_target(function) {
            Some(target) => function = target,
            None => break,
        }
    }
    function
}

/// The function that `function` calls before it does anything else.
pub fn first_callee(decoder: &mut impl Decoder, image: &Image, function: u64) -> Option<u64> {
    let mut address = behind_thunks(decoder, function);
    let mut machine = Machine::at_load_time(image);
    machine.enter(decoder.convention(), CALLER);
    for _ in 0..LONGEST_PROLOGUE {
        match decoder.step(&mut machine, address) {
            Flow::Next(next) => address = next,
            Flow::Call { target, .. } => return target,
            _ => break,
        }
    }
    None
}
