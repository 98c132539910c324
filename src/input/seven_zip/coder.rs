//! Chains the decompressors and filters of one block.

use std::io::Read;

use anyhow::{Context, Result, bail, ensure};
use lzma_rust2::filter::bcj::BcjReader;
use lzma_rust2::filter::bcj2::Bcj2Reader;
use lzma_rust2::filter::delta::DeltaReader;

use super::block::{Coder, Input, SolidBlock};
use crate::bytes;
use crate::input::budget::Budget;
use crate::input::decoder::{self, Compression};
use crate::input::walk;

pub const RARE_METHOD: &str = "a 7z archive with a rare method of compression";

const COPY: &[u8] = &[0];
const LZMA: &[u8] = &[3, 1, 1];
const LZMA2: &[u8] = &[0x21];
const DEFLATE: &[u8] = &[4, 1, 8];
const BZIP2: &[u8] = &[4, 2, 2];
const ZSTD: &[u8] = &[4, 0xf7, 0x11, 1];
const AES: &[u8] = &[6, 0xf1, 7, 1];

/// Filters make data easier to compress. 7-Zip picks one by itself for each CPU's programs.
const DELTA: &[u8] = &[3];
const BCJ2: &[u8] = &[3, 3, 1, 0x1b];
const X86: &[u8] = &[3, 3, 1, 3];
const POWER_PC: &[u8] = &[3, 3, 2, 5];
const ITANIUM: &[u8] = &[3, 3, 4, 1];
const ARM: &[u8] = &[3, 3, 5, 1];
const ARM_THUMB: &[u8] = &[3, 3, 7, 1];
const SPARC: &[u8] = &[3, 3, 8, 5];
const ARM64: &[u8] = &[0x0a];
const RISC_V: &[u8] = &[0x0b];

const BAD_PROPERTIES: &str = "a coder's properties are not valid";

type Stream<'a> = Box<dyn Read + 'a>;

pub fn open<'a>(block: &SolidBlock<'a>, budget: &'a Budget) -> Result<Stream<'a>> {
    let is_encrypted = block.coders.iter().any(|coder| coder.method == AES);
    ensure!(!is_encrypted, walk::closed("an encrypted 7z archive"));
    output_of(&block.coders[block.root], block, budget)
}

fn output_of<'a>(coder: &Coder<'a>, block: &SolidBlock<'a>, budget: &'a Budget) -> Result<Stream<'a>> {
    budget.admit(coder.output_size)?;
    let open = |input: &Input<'a>| match *input {
        Input::Packed(bytes) => Ok(Box::new(bytes) as Stream),
        Input::OutputOf(index) => output_of(&block.coders[index], block, budget),
    };
    let mut inputs = coder.inputs.iter().map(open).collect::<Result<Vec<_>>>()?;
    let output: Stream = if coder.method == BCJ2 {
        Box::new(Bcj2Reader::try_new(inputs, coder.output_size)?)
    } else {
        let (Some(input), []) = (inputs.pop(), &inputs[..]) else { bail!(walk::closed(RARE_METHOD)) };
        decode(coder, input, budget)?
    };
    Ok(Box::new(output.take(coder.output_size)))
}

fn decode<'a>(coder: &Coder, input: Stream<'a>, budget: &'a Budget) -> Result<Stream<'a>> {
    let Coder { method, properties, output_size, .. } = coder;
    let metered = |stream: Stream<'a>| -> Stream<'a> { Box::new(budget.meter(stream)) };
    // A filter for machine code may be told at which address the code starts.
    let address = bytes::u32_at(properties, 0).unwrap_or(0) as usize;
    Ok(match &method[..] {
        COPY => input,
        LZMA => {
            let properties = properties.first_chunk().context(BAD_PROPERTIES)?;
            metered(decoder::open_bare_lzma(*properties, *output_size, input)?)
        }
        LZMA2 => {
            let property = properties.first().context(BAD_PROPERTIES)?;
            metered(decoder::open_bare_lzma2(*property, *output_size, input)?)
        }
        DEFLATE => metered(Box::new(flate2::read::DeflateDecoder::new(input))),
        BZIP2 => metered(decoder::open(Compression::Bzip2, input)?),
        ZSTD => metered(decoder::open(Compression::Zstd, input)?),
        DELTA => {
            Box::new(DeltaReader::new(input, usize::from(*properties.first().context(BAD_PROPERTIES)?) + 1))
        }
        X86 => Box::new(BcjReader::new_x86(input, address)),
        POWER_PC => Box::new(BcjReader::new_ppc(input, address)),
        ITANIUM => Box::new(BcjReader::new_ia64(input, address)),
        ARM => Box::new(BcjReader::new_arm(input, address)),
        ARM_THUMB => Box::new(BcjReader::new_arm_thumb(input, address)),
        SPARC => Box::new(BcjReader::new_sparc(input, address)),
        ARM64 => Box::new(BcjReader::new_arm64(input, address)),
        RISC_V => Box::new(BcjReader::new_riscv(input, address)),
        _ => bail!(walk::closed(RARE_METHOD)),
    })
}
