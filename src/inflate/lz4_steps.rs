//! Inflates an LZ4 block a piece at a time. liblz4 can stop early but cannot go on from there,
//! and how much is needed is not known beforehand.
//!
//! A block is a list of sequences: a token with two lengths, that many literal bytes, and the
//! distance back to a match that is copied from the output. The last sequence has no match.

/// A length with this value in its four bits goes on in further bytes.
const LONGER: usize = 15;
const SHORTEST_MATCH: usize = 4;
/// A block ends with at least this many literals.
const LAST_LITERALS: usize = 5;
/// Copies of a fixed size need no call, so short ones take this much and let the rest be overwritten.
const CHUNK: usize = 16;

pub struct Lz4Steps<'a> {
    rest: &'a [u8],
}

impl<'a> Lz4Steps<'a> {
    /// `None` unless the block ends as a whole one does whose data ends in zeros, as an ELF file's
    /// does. Nothing else tells that a block is cut short without going through all of it.
    pub fn new(block: &'a [u8]) -> Option<Self> {
        let has_last_sequence = (LAST_LITERALS..LONGER).any(|literals| {
            block.iter().rev().nth(literals).is_some_and(|token| usize::from(*token) == literals << 4)
        });
        (has_last_sequence && block.ends_with(&[0; LAST_LITERALS])).then_some(Self { rest: block })
    }

    /// Goes on from `written` to at least `wanted`, and gives how far it came. `None` if the block
    /// is corrupt, or ends first.
    pub fn advance(&mut self, output: &mut [u8], mut written: usize, wanted: usize) -> Option<usize> {
        let mut rest = self.rest;
        while written < wanted {
            let token = usize::from(*rest.split_off_first()?);
            let literals = length(token >> 4, &mut rest)?;
            match (rest.first_chunk::<CHUNK>(), output.get_mut(written..)?.first_chunk_mut::<CHUNK>()) {
                (Some(from), Some(to)) if literals <= CHUNK => *to = *from,
                _ => output.get_mut(written..written + literals)?.copy_from_slice(rest.get(..literals)?),
            }
            written += literals;
            rest = &rest[literals..];
            let Some((distance, after)) = rest.split_first_chunk() else { break };
            rest = after;
            let matched = SHORTEST_MATCH + length(token & LONGER, &mut rest)?;
            copy_match(output, written, u16::from_le_bytes(*distance).into(), matched)?;
            written += matched;
        }
        self.rest = rest;
        (written >= wanted).then_some(written)
    }
}

#[inline(always)]
fn length(in_token: usize, rest: &mut &[u8]) -> Option<usize> {
    let mut length = in_token;
    if in_token == LONGER {
        loop {
            let more = *rest.split_off_first()?;
            length += usize::from(more);
            if more != u8::MAX {
                break;
            }
        }
    }
    Some(length)
}

#[inline(always)]
fn copy_match(output: &mut [u8], to: usize, distance: usize, length: usize) -> Option<()> {
    let from = to.checked_sub(distance)?;
    let room = output.len() - to;
    if distance >= length && length <= 2 * CHUNK && room >= 2 * CHUNK {
        output.copy_within(from..from + 2 * CHUNK, to);
        return Some(());
    }
    if distance == 0 || length > room {
        return None;
    }
    // A match that overlaps its own output repeats, so each copy doubles what can be taken.
    let mut done = 0;
    while done < length {
        let piece = (distance + done).min(length - done);
        output.copy_within(from..from + piece, to + done);
        done += piece;
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn repetitive(random: &mut fastrand::Rng) -> Vec<u8> {
        let mut data = vec![random.u8(..)];
        for _ in 0..random.usize(..60) {
            data.extend((0..random.usize(..40)).map(|_| random.u8(..)));
            let distance = random.usize(1..=data.len());
            let longest = if random.bool() { 40 } else { 700 };
            (0..random.usize(..longest)).for_each(|_| data.push(data[data.len() - distance]));
        }
        data.extend([0; 64]);
        data
    }

    #[test]
    fn every_step_agrees_with_liblz4() {
        let mut random = fastrand::Rng::with_seed(4);
        for _ in 0..300 {
            let data = repetitive(&mut random);
            let block = lz4::block::compress(&data, None, false).unwrap();
            let (mut steps, mut output, mut written) =
                (Lz4Steps::new(&block).unwrap(), vec![0xaa; data.len()], 0);
            while written < data.len() {
                let wanted = data.len().min(written + random.usize(1..300));
                written = steps.advance(&mut output, written, wanted).unwrap();
                assert_eq!(output[..written], data[..written]);
            }
        }
    }

    #[test]
    fn a_damaged_block_stays_within_its_output() {
        let mut random = fastrand::Rng::with_seed(5);
        for _ in 0..2000 {
            let data = repetitive(&mut random);
            let mut block = lz4::block::compress(&data, None, false).unwrap();
            assert!(Lz4Steps::new(&block[..block.len() - 1]).is_none());
            let at = random.usize(..block.len());
            block[at] = random.u8(..);
            let written = Lz4Steps { rest: &block }.advance(&mut vec![0; data.len()], 0, data.len());
            assert!(written.is_none_or(|written| written == data.len()));
        }
    }
}
