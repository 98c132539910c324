//! Files with holes, as GNU tar and bsdtar store them in a pax archive.
//!
//! The entry holds only the runs of data, and a map gives each run's offset and length. Format 0.0
//! has an extended header for each number, and 0.1 one header for them all. Format 1.0 puts them in
//! front of the data, one to a line after their count, padded to a whole block. The last two give
//! the entry a made-up name, and the true one in a header.

use std::collections::VecDeque;
use std::io::{self, ErrorKind, Read};
use std::ops::Range;

use anyhow::{Context, Result, ensure};

use super::entries::BLOCK;
use crate::text;

const DAMAGED: &str = "a sparse member's map is damaged";

pub struct SparseMap {
    pub name: Option<String>,
    pub size: u64,
    runs: VecDeque<Range<u64>>,
}

impl SparseMap {
    /// Leaves the entry at its first run.
    pub fn of(entry: &mut tar::Entry<impl Read>) -> Result<Option<Self>> {
        let (mut name, mut size, mut numbers, mut map_leads_data) = (None, None, Vec::new(), false);
        for header in entry.pax_extensions()?.into_iter().flatten().flatten() {
            let value = header.value_bytes();
            match header.key_bytes().strip_prefix(b"GNU.sparse.") {
                Some(b"name") => name = Some(text::lossy(value).into_owned()),
                Some(b"size" | b"realsize") => size = Some(number(value)?),
                Some(b"major") => map_leads_data = number(value)? > 0,
                Some(b"offset" | b"numbytes" | b"map") if !value.is_empty() => {
                    for digits in value.split(|byte| *byte == b',') {
                        numbers.push(number(digits)?);
                    }
                }
                _ => {}
            }
        }
        let Some(size) = size else {
            ensure!(numbers.is_empty() && !map_leads_data, DAMAGED);
            return Ok(None);
        };
        let mut stored = entry.size();
        if map_leads_data {
            let mut data = entry.take(stored);
            numbers = leading_numbers(&mut data)?;
            stored = data.limit();
        }
        let mut runs: VecDeque<Range<u64>> = VecDeque::new();
        for run in numbers.chunks(2) {
            let end = run.get(1).and_then(|length| run[0].checked_add(*length)).context(DAMAGED)?;
            ensure!(runs.back().is_none_or(|last| last.end <= run[0]) && end <= size, DAMAGED);
            runs.push_back(run[0]..end);
        }
        ensure!(runs.iter().map(|run| run.end - run.start).sum::<u64>() == stored, DAMAGED);
        Ok(Some(Self { name, size, runs }))
    }

    /// The whole file, with zeros in its holes.
    pub fn fill(self, data: impl Read) -> impl Read {
        Filled { map: self, data, position: 0 }
    }
}

fn number(digits: &[u8]) -> Result<u64> {
    str::from_utf8(digits).ok().and_then(|digits| digits.parse().ok()).context(DAMAGED)
}

fn leading_numbers(data: &mut impl Read) -> Result<Vec<u64>> {
    let (mut numbers, mut digits) = (Vec::new(), Vec::new());
    loop {
        let mut block = [0; BLOCK];
        data.read_exact(&mut block).context(DAMAGED)?;
        for byte in block {
            if byte != b'\n' {
                digits.push(byte);
                continue;
            }
            numbers.push(number(&std::mem::take(&mut digits))?);
            if numbers[0].checked_mul(2) == Some(numbers.len() as u64 - 1) {
                return Ok(numbers.split_off(1));
            }
        }
    }
}

struct Filled<R> {
    map: SparseMap,
    data: R,
    position: u64,
}

impl<R: Read> Read for Filled<R> {
    fn read(&mut self, buffer: &mut [u8]) -> io::Result<usize> {
        let runs = &mut self.map.runs;
        while runs.front().is_some_and(|run| run.end <= self.position) {
            runs.pop_front();
        }
        let next = runs.front().cloned().unwrap_or(self.map.size..self.map.size);
        let is_in_run = next.contains(&self.position);
        let left = if is_in_run { next.end } else { next.start } - self.position;
        let mut length = left.min(buffer.len() as u64) as usize;
        if is_in_run && length > 0 {
            length = self.data.read(&mut buffer[..length])?;
            if length == 0 {
                return Err(ErrorKind::UnexpectedEof.into());
            }
        } else {
            buffer[..length].fill(0);
        }
        self.position += length as u64;
        Ok(length)
    }
}
