//! Entries that share one compressed stream, as `nvcc -concat` writes them.

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;

use super::Entry;
use crate::gap::{Gap, GapKind};
use crate::inflate::{Inflater, Packed};
use crate::{bytes, text};

/// For all the streams of one module, which are held at once. One stream cannot pass it either,
/// since its members' offsets have 32 bits.
const MOST_BYTES: u64 = 4 << 30;

/// Inflated streams, by the address of their compressed bytes.
pub struct Streams(HashMap<usize, Vec<u8>>);

impl Streams {
    pub fn inflate(entries: &[Entry], inflater: &Inflater) -> Result<Self> {
        let (mut streams, mut total) = (HashMap::default(), 0u64);
        for entry in entries.iter().filter(|entry| entry.member.is_some()) {
            if streams.contains_key(&key(entry)) {
                continue;
            }
            let stream = inflater.with(entry.block, copied)??;
            total += stream.len() as u64;
            ensure!(
                total <= MOST_BYTES,
                Gap::new(
                    GapKind::Limit,
                    format!("its concatenated entries take over {}, the limit", text::byte_size(MOST_BYTES))
                )
            );
            streams.insert(key(entry), stream);
        }
        Ok(Self(streams))
    }

    /// The same entry with bytes of its own, if it had none.
    pub fn separate<'s>(&'s self, entry: Entry<'s>) -> Result<Entry<'s>> {
        let Some(member) = &entry.member else { return Ok(entry) };
        let own = bytes::slice(&self.0[&key(&entry)], member.start, member.end - member.start)
            .with_context(|| format!("{} lies past the end of its concatenated entry", entry.target))?;
        Ok(Entry { block: Packed::plain(own), member: None, ..entry })
    }
}

fn key(entry: &Entry) -> usize {
    entry.block.bytes.as_ptr().addr()
}

fn copied(inflated: &[u8]) -> Result<Vec<u8>, Gap> {
    let mut copy = Vec::new();
    copy.try_reserve_exact(inflated.len()).map_err(|error| {
        Gap::new(GapKind::Limit, format!("no memory for {}: {error}", text::byte_size(inflated.len() as u64)))
    })?;
    copy.extend_from_slice(inflated);
    Ok(copy)
}
