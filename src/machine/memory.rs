//! The machine's memory: what has been written, over what the image holds.

use foldhash::HashMap;

use super::Value;
use crate::bytes::low_bits;
use crate::host::Image;

/// Far from any image, import or module handle.
pub const STACK_TOP: u64 = 0x7ff0_0000_0000;
/// Thread-local storage has a place of its own outside the image.
pub const THREAD_LOCAL: u64 = 1 << 56;
/// Past loading, machines are copied at every label, so their stacks must stay small.
const MOST_REMEMBERED_WORDS: usize = 128;
const WIDEST_STORE: usize = 64;
const STACK_SIZE: u64 = 1 << 30;

/// Eight aligned bytes. The masks have 0xff for each byte that they cover.
#[derive(Default, Clone, Copy, PartialEq, Eq)]
struct Word {
    value: u64,
    written: u64,
    known: u64,
}

/// When the code runs, which decides what the image's variables hold.
#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Moment {
    /// While the image is loaded. Variables have their first values, or what was stored since.
    Loading,
    /// Any time. Only constants, the loader's pointers and the stack are known.
    Later,
    /// As `Later`, for a quick look at the registers: nothing that is stored is remembered.
    Passing,
}

#[derive(Clone)]
pub struct Memory<'i, 'a> {
    pub image: &'i Image<'a>,
    moment: Moment,
    globals: HashMap<u64, Word>,
    stack: HashMap<u64, Word>,
}

pub fn is_stack(address: u64) -> bool {
    STACK_TOP.wrapping_add(4096).wrapping_sub(address) < STACK_SIZE
}

impl<'i, 'a> Memory<'i, 'a> {
    pub fn new(image: &'i Image<'a>, moment: Moment) -> Self {
        Self { image, moment, globals: HashMap::default(), stack: HashMap::default() }
    }

    pub fn clear_stack(&mut self) {
        self.stack.clear();
    }

    pub fn stop_remembering(&mut self) {
        self.clear_stack();
        self.moment = Moment::Passing;
    }

    pub fn remembers(&self) -> bool {
        self.moment != Moment::Passing
    }

    /// Keeps of the stack what `other` agrees with, and says whether that changed anything.
    pub fn join(&mut self, other: &Self) -> bool {
        let mut changed = false;
        for (address, word) in &mut self.stack {
            let theirs = other.stack.get(address).copied().unwrap_or_default();
            let differing =
                (word.value ^ theirs.value).to_le_bytes().map(|byte| if byte == 0 { 0 } else { 0xff });
            let known = word.known & theirs.known & !u64::from_le_bytes(differing);
            changed |= known != word.known;
            word.known = known;
        }
        changed
    }

    fn constant(&self, address: u64, size: usize) -> Value {
        if size == size_of::<u64>() {
            return self.image.linked_pointer(address);
        }
        self.image.read(address, size).filter(|_| self.image.is_read_only(address))
    }

    /// While loading, memory outside the image reads as zero. That is what imported variables, a stack canary
    /// and a sanitizer's shadow need for their checks to pass.
    pub fn load(&self, address: Value, size: usize) -> Value {
        let address = address.filter(|_| size <= 8)?;
        if self.moment != Moment::Loading && !is_stack(address) {
            return self.constant(address, size);
        }
        if is_stack(address) && self.stack.is_empty() {
            return None;
        }
        let words = if is_stack(address) { &self.stack } else { &self.globals };
        let (shift, mask) = (8 * (address % 8) as u32, low_bits(8 * size as u32));
        let word = |at: u64| words.get(&at).copied().unwrap_or_default();
        let low = word(address & !7);
        let high = if address % 8 + size as u64 > 8 {
            word((address & !7).wrapping_add(8))
        } else {
            Word::default()
        };
        let join = |low: u64, high: u64| ((u128::from(high) << 64 | u128::from(low)) >> shift) as u64 & mask;
        let (written, known) = (join(low.written, high.written), join(low.known, high.known));
        let beneath = if written == mask {
            0
        } else if is_stack(address) {
            return None;
        } else {
            self.image.read(address, size).unwrap_or(0)
        };
        (written == known).then(|| join(low.value, high.value) & written | beneath & !written)
    }

    pub fn store(&mut self, address: Value, size: usize, value: Value) {
        let address = match (address, self.moment) {
            (_, Moment::Passing) => return,
            // Constructors make no store to an unknown address that matters.
            (None, Moment::Loading) => return,
            (None, Moment::Later) => return self.clear_stack(),
            (Some(address), Moment::Later) if !is_stack(address) => return,
            (Some(address), _) => address,
        };
        if self.moment == Moment::Later && self.stack.len() >= MOST_REMEMBERED_WORDS {
            self.clear_stack();
        }
        let words = if is_stack(address) { &mut self.stack } else { &mut self.globals };
        let (mut at, mut left, mut value) =
            (address, size.min(WIDEST_STORE) as u64, value.filter(|_| size <= 8));
        while left > 0 {
            let length = left.min(8 - at % 8);
            let shift = 8 * (at % 8);
            let mask = low_bits(8 * length as u32) << shift;
            let word = words.entry(at & !7).or_default();
            word.written |= mask;
            word.known = if value.is_some() { word.known | mask } else { word.known & !mask };
            word.value = word.value & !mask | value.unwrap_or(0) << shift & mask;
            value = value.map(|value| value.unbounded_shr(8 * length as u32));
            (at, left) = (at.wrapping_add(length), left - length);
        }
    }
}
