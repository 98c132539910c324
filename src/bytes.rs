//! Checked little-endian reads. Offsets come from untrusted files, so each read can fail.

pub fn slice(data: &[u8], offset: u64, length: u64) -> Option<&[u8]> {
    tail(data, offset)?.get(..usize::try_from(length).ok()?)
}

pub fn tail(data: &[u8], offset: u64) -> Option<&[u8]> {
    data.get(usize::try_from(offset).ok()?..)
}

fn array<const N: usize>(data: &[u8], offset: u64) -> Option<[u8; N]> {
    tail(data, offset)?.first_chunk().copied()
}

pub fn u16_at(data: &[u8], offset: u64) -> Option<u16> {
    array(data, offset).map(u16::from_le_bytes)
}

pub fn u32_at(data: &[u8], offset: u64) -> Option<u32> {
    array(data, offset).map(u32::from_le_bytes)
}

pub fn u64_at(data: &[u8], offset: u64) -> Option<u64> {
    array(data, offset).map(u64::from_le_bytes)
}

/// The bytes from `offset` up to the next NUL, which must be there.
pub fn c_string(data: &[u8], offset: u64) -> Option<&[u8]> {
    let rest = tail(data, offset)?;
    memchr::memchr(0, rest).map(|end| &rest[..end])
}

/// Where `part` starts in `whole`, if it is a piece of the same memory.
pub fn offset_in(whole: &[u8], part: &[u8]) -> Option<usize> {
    let offset = part.as_ptr().addr().checked_sub(whole.as_ptr().addr())?;
    (offset.checked_add(part.len())? <= whole.len()).then_some(offset)
}

pub fn contains(haystack: &[u8], needle: &[u8]) -> bool {
    memchr::memmem::find(haystack, needle).is_some()
}

/// A mask of the lowest `bits` bits, for 1 to 64 of them.
pub fn low_bits(bits: u32) -> u64 {
    u64::MAX >> (64 - bits.clamp(1, 64))
}

pub fn sign_extend(value: u64, bits: u32) -> u64 {
    let unused = 64 - bits.clamp(1, 64);
    ((value << unused).cast_signed() >> unused).cast_unsigned()
}
