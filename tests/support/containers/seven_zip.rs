//! Writes 7z archives, sound or with any header.

use super::{Members, compress};

/// A number as a 7z header has it, in the longest form.
pub fn seven_zip_number(number: usize) -> Vec<u8> {
    [&[0xff][..], &(number as u64).to_le_bytes()].concat()
}

/// A 7z header's description of one stream and of the block with one coder that it unpacks to.
pub fn seven_zip_block(packed: std::ops::Range<usize>, coder: &[u8], size: usize) -> Vec<u8> {
    let [start, length, size] = [packed.start, packed.len(), size].map(seven_zip_number);
    [&[6][..], &start, &[1, 9], &length, &[0, 7, 11, 1, 0, 1], coder, &[12], &size, &[0]].concat()
}

/// The header goes in a stored block without a checksum, so that damage to it reaches its parser.
pub fn seven_zip_of(packed: &[u8], header: &[u8]) -> Vec<u8> {
    let checksum = |bytes: &[u8]| {
        let mut crc = flate2::Crc::new();
        crc.update(bytes);
        crc.sum().to_le_bytes()
    };
    let end = packed.len() + header.len();
    let outer = [&[23][..], &seven_zip_block(packed.len()..end, &[1, 0], header.len()), &[0]].concat();
    let place =
        [&(end as u64).to_le_bytes()[..], &(outer.len() as u64).to_le_bytes(), &checksum(&outer)].concat();
    [&b"7z\xbc\xaf\x27\x1c\0\x04"[..], &checksum(&place), &place, packed, header, &outer].concat()
}

/// One zstd block for all members.
pub fn seven_zip(members: Members) -> Vec<u8> {
    let joined: Vec<u8> = members.iter().flat_map(|(_, bytes)| bytes.iter().copied()).collect();
    let (packed, count) = (compress("zst", &joined), seven_zip_number(members.len()));
    let block = seven_zip_block(0..packed.len(), &[4, 4, 0xf7, 0x11, 1], joined.len());
    let sizes: Vec<u8> =
        members[..members.len() - 1].iter().flat_map(|(_, bytes)| seven_zip_number(bytes.len())).collect();
    let names = members.iter().flat_map(|(name, _)| name.encode_utf16().chain([0]));
    let names: Vec<u8> = [0].into_iter().chain(names.flat_map(u16::to_le_bytes)).collect();
    let blocks = [&block[..], &[8, 13], &count, &[9], &sizes, &[0, 0]].concat();
    let files = [&count[..], &[17], &seven_zip_number(names.len()), &names, &[0]].concat();
    seven_zip_of(&packed, &[&[1, 4][..], &blocks, &[5], &files, &[0]].concat())
}
