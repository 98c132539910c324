//! Verifies the CRC-32 that an archive gives for a member.

use std::io::{self, ErrorKind, Read};

/// Fails at its end if the bytes have another checksum.
pub struct Verified<R> {
    reader: flate2::CrcReader<R>,
    checksum: Option<u32>,
}

impl<R: Read> Verified<R> {
    pub fn new(reader: R, checksum: Option<u32>) -> Self {
        Self { reader: flate2::CrcReader::new(reader), checksum }
    }
}

impl<R: Read> Read for Verified<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let length = self.reader.read(buffer)?;
        let is_at_end = length == 0 && !buffer.is_empty();
        if is_at_end && self.checksum.is_some_and(|checksum| checksum != self.reader.crc().sum()) {
            return Err(io::Error::new(ErrorKind::InvalidData, "its checksum is wrong"));
        }
        Ok(length)
    }
}
