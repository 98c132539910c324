//! Finds the code that nvcc leaves for a template kernel that no device pass instantiated:
//! `cudaLaunchKernel(0, 0, 0, 0, 0, 0)`.
//!
//! The call is known by its arguments, since it may be inlined anywhere and a static runtime has no
//! names. Each `0` for a `dim3` becomes (0, 1, 1), which no real launch or other call passes twice.

use memchr::memmem;

use crate::host::{Cpu, Image};
use crate::machine::x86::X86;
use crate::machine::{Convention, Decoder, Flow, Machine, STACK_TOP};
use crate::text;

/// Only the code around these is decoded: `push 0` twice and `mov [rsp+8], 0` for the last
/// arguments, and the constant for a size.
const SIGNS: [&[u8]; 3] = [b"\x6a\0\x6a\0", b"\x48\xc7\x44\x24\x08\0\0\0\0", &EMPTY_X_AND_Y.to_le_bytes()];
/// Enough for the arguments, and for decoding that starts inside an instruction to fall in step.
const BYTES_BEFORE: usize = 224;
const BYTES_AFTER: usize = 128;
/// A `dim3` of (0, 1, 1) takes two registers; this is the first.
const EMPTY_X_AND_Y: u64 = 1 << 32;

/// Where each call is, as a disassembler would give it.
pub fn find(image: &Image) -> Vec<String> {
    let mut places = Vec::new();
    if image.cpu != Some(Cpu::X86_64) || image.is_windows() {
        return places;
    }
    let mut decoder = X86::new(image);
    for section in image.sections_named(".text") {
        let (mut sweep, mut offset) = (Sweep::new(image, decoder.convention()), 0);
        let mut signs: Vec<usize> =
            SIGNS.iter().flat_map(|sign| memmem::find_iter(section.bytes, sign)).collect();
        signs.sort_unstable();
        for sign in signs {
            if offset + BYTES_BEFORE < sign {
                offset = sign - BYTES_BEFORE;
                sweep.forget();
            }
            while offset < section.bytes.len().min(sign + BYTES_AFTER) {
                let address = section.address.wrapping_add(offset as u64);
                if sweep.is_null_launch(&mut decoder, address) {
                    places.push(match image.is_linked() {
                        true => format!("{address:#x}"),
                        false => format!("{}+{offset:#x}", text::lossy(section.name)),
                    });
                }
                offset += decoder.last_length().max(1);
            }
        }
    }
    places
}

/// Carries out instructions in the order in which they are stored, entering no call.
struct Sweep<'i, 'a> {
    machine: Machine<'i, 'a>,
    convention: &'static Convention,
    /// Unoptimized code calls `dim3::dim3(0, 1, 1)`; this counts such calls in a row.
    constructed: usize,
}

impl<'i, 'a> Sweep<'i, 'a> {
    fn new(image: &'i Image<'a>, convention: &'static Convention) -> Self {
        let machine = Machine::at_load_time(image);
        Self { machine, convention, constructed: 0 }
    }

    fn forget(&mut self) {
        *self = Self::new(self.machine.memory.image, self.convention);
    }

    fn is_null_launch(&mut self, decoder: &mut X86, address: u64) -> bool {
        let stack_pointer = self.convention.stack_pointer;
        if self.machine.registers.get(stack_pointer).is_none() {
            self.machine.registers.set(stack_pointer, Some(STACK_TOP));
        }
        match decoder.step(&mut self.machine, address) {
            Flow::Call { .. } => return self.judge_call(),
            Flow::Jump(_) | Flow::Return(_) => self.forget(),
            Flow::Next(_) | Flow::Fork { .. } | Flow::Stuck => {}
        }
        false
    }

    fn judge_call(&mut self) -> bool {
        let is = |index: usize, size: usize, value: u64| {
            self.machine.argument(self.convention, index, size) == Some(value)
        };
        let has_empty_sizes = self.constructed >= 2 || (is(1, 8, EMPTY_X_AND_Y) && is(3, 8, EMPTY_X_AND_Y));
        let is_launch = has_empty_sizes && is(0, 8, 0) && is(5, 8, 0);
        self.constructed = if is(1, 4, 0) && is(2, 4, 1) && is(3, 4, 1) { self.constructed + 1 } else { 0 };
        self.machine.skip_function(self.convention);
        is_launch
    }
}
