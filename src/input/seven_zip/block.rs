//! The part of a header that describes the blocks.
//!
//! It has three sections: the sizes of the packed streams, which lie back to back; each block's
//! coders; and how each block divides into files.

use anyhow::{Context, Result, ensure};

use super::fields::{END, Fields};
use crate::bytes;
use crate::input::walk;

const PACKED_STREAMS: u64 = 6;
const BLOCKS: u64 = 7;
const SHARES: u64 = 8;
const SIZES: u64 = 9;
const CHECKSUMS: u64 = 10;
const CODERS: u64 = 11;
const CODER_SIZES: u64 = 12;
const SHARE_COUNTS: u64 = 13;

/// The most that 7-Zip uses: BCJ2 with three compressors, and a cipher on each of its four streams.
const MOST_CODERS: u64 = 8;
const MOST_INPUTS: u64 = 4;

pub struct SolidBlock<'a> {
    pub coders: Vec<Coder<'a>>,
    /// The coder whose output is the block. No output is used twice, so from it they form a tree.
    pub root: usize,
    pub shares: Vec<Share>,
}

pub struct Coder<'a> {
    pub method: Vec<u8>,
    pub properties: Vec<u8>,
    pub inputs: Vec<Input<'a>>,
    pub output_size: u64,
}

#[derive(Clone, Copy)]
pub enum Input<'a> {
    Packed(&'a [u8]),
    OutputOf(usize),
}

/// One file's part of a block.
#[derive(Clone, Copy)]
pub struct Share {
    pub size: u64,
    pub checksum: Option<u32>,
}

/// `body` is what follows the archive's signature header.
pub fn list<'a>(fields: &mut Fields, body: &'a [u8]) -> Result<Vec<SolidBlock<'a>>> {
    let streams = if fields.has(PACKED_STREAMS) { packed_streams(fields, body)? } else { Vec::new() };
    let mut blocks = if fields.has(BLOCKS) { undivided_blocks(fields, streams)? } else { Vec::new() };
    if fields.has(SHARES) {
        divide(fields, &mut blocks)?;
    }
    fields.expect(END)?;
    Ok(blocks)
}

fn packed_streams<'a>(fields: &mut Fields, body: &'a [u8]) -> Result<Vec<&'a [u8]>> {
    let (mut start, count) = (fields.number()?, fields.count()?);
    fields.expect(SIZES)?;
    let mut streams = Vec::new();
    for _ in 0..count {
        let size = fields.number()?;
        streams.push(bytes::slice(body, start, size).context("a packed stream lies outside it")?);
        start += size;
    }
    if fields.has(CHECKSUMS) {
        fields.checksums(count)?;
    }
    fields.expect(END)?;
    Ok(streams)
}

/// Each has one share, which is all of it.
fn undivided_blocks<'a>(fields: &mut Fields, streams: Vec<&'a [u8]>) -> Result<Vec<SolidBlock<'a>>> {
    fields.expect(CODERS)?;
    let count = fields.count()?;
    ensure!(fields.byte()? == 0, "its coders are described outside the header");
    let mut streams = streams.into_iter();
    let mut blocks = (0..count).map(|_| wired_coders(fields, &mut streams)).collect::<Result<Vec<_>>>()?;
    fields.expect(CODER_SIZES)?;
    for coder in blocks.iter_mut().flat_map(|block| &mut block.coders) {
        coder.output_size = fields.number()?;
    }
    let checksums = if fields.has(CHECKSUMS) { fields.checksums(count)? } else { vec![None; count] };
    for (block, checksum) in blocks.iter_mut().zip(checksums) {
        block.shares.push(Share { size: block.coders[block.root].output_size, checksum });
    }
    fields.expect(END)?;
    Ok(blocks)
}

/// The inputs of all coders are numbered in a row. Each is bound to an output, or else takes the
/// next packed stream.
fn wired_coders<'a>(
    fields: &mut Fields,
    streams: &mut impl Iterator<Item = &'a [u8]>,
) -> Result<SolidBlock<'a>> {
    const MISWIRED: &str = "the coders of a block do not fit together";
    let count = fields.number()?;
    ensure!((1..=MOST_CODERS).contains(&count), "a block has {count} coders");
    let unwired = (0..count).map(|_| unwired_coder(fields)).collect::<Result<Vec<_>>>()?;
    let mut inputs = vec![None; unwired.iter().map(|(_, input_count)| input_count).sum()];
    let mut unbound_outputs: Vec<u64> = (0..count).collect();
    for _ in 1..count {
        let (input, output) = (usize::try_from(fields.number()?)?, fields.number()?);
        unbound_outputs.remove(unbound_outputs.binary_search(&output).ok().context(MISWIRED)?);
        *inputs.get_mut(input).context(MISWIRED)? = Some(Input::OutputOf(output as usize));
    }
    let stream_count = inputs.len() - (unwired.len() - 1);
    for _ in 0..stream_count {
        let input = match stream_count {
            1 => inputs.iter().position(Option::is_none).context(MISWIRED)?,
            _ => fields.number()?.try_into()?,
        };
        *inputs.get_mut(input).context(MISWIRED)? = streams.next().map(Input::Packed);
    }
    let mut inputs = inputs.into_iter().collect::<Option<Vec<_>>>().context(MISWIRED)?.into_iter();
    let wire = |(coder, input_count)| Coder { inputs: inputs.by_ref().take(input_count).collect(), ..coder };
    let coders = unwired.into_iter().map(wire).collect();
    Ok(SolidBlock { coders, root: unbound_outputs[0] as usize, shares: Vec::new() })
}

/// Also gives how many inputs it has.
fn unwired_coder<'a>(fields: &mut Fields) -> Result<(Coder<'a>, usize)> {
    const METHOD_LENGTH: u8 = 0x0f;
    const HAS_COUNTS: u8 = 0x10;
    const HAS_PROPERTIES: u8 = 0x20;
    let flags = fields.byte()?;
    let method = fields.bytes((flags & METHOD_LENGTH).into())?.into();
    let (inputs, outputs) =
        if flags & HAS_COUNTS == 0 { (1, 1) } else { (fields.number()?, fields.number()?) };
    ensure!((1..=MOST_INPUTS).contains(&inputs) && outputs == 1, walk::closed(super::coder::RARE_METHOD));
    let properties = if flags & HAS_PROPERTIES == 0 { Vec::new() } else { fields.sized()?.into() };
    Ok((Coder { method, properties, inputs: Vec::new(), output_size: 0 }, inputs as usize))
}

/// The last share of a block is what the others leave, and a lone one may have the block's checksum.
fn divide(fields: &mut Fields, blocks: &mut [SolidBlock]) -> Result<()> {
    let mut counts = vec![1; blocks.len()];
    if fields.has(SHARE_COUNTS) {
        counts = blocks.iter().map(|_| fields.count()).collect::<Result<_>>()?;
    }
    let has_sizes = fields.has(SIZES);
    for (block, count) in blocks.iter_mut().zip(counts).filter(|(_, count)| *count != 1) {
        ensure!(has_sizes || count == 0, "the sizes of its files are missing");
        let mut left = block.coders[block.root].output_size;
        block.shares.clear();
        for number in 1..=count {
            let size = if number == count { left } else { fields.number()? };
            left = left.checked_sub(size).context("the files of a block are larger than the block")?;
            block.shares.push(Share { size, checksum: None });
        }
    }
    if fields.has(CHECKSUMS) {
        let shares = blocks.iter_mut().flat_map(|block| &mut block.shares);
        let lacking: Vec<&mut Share> = shares.filter(|share| share.checksum.is_none()).collect();
        for (checksum, share) in fields.checksums(lacking.len())?.into_iter().zip(lacking) {
            share.checksum = checksum;
        }
    }
    fields.expect(END)
}
