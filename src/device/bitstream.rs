//! LLVM's bitstream container: nested blocks of records.
//!
//! Only the bit cursor comes from `llvm-bitcode`, because its record reader allocates the lengths
//! that a file declares. A block is entered only on request, so skipping costs nothing.

use std::rc::Rc;

use foldhash::HashMap;
use llvm_bitcode::Cursor;

pub const MAGIC: &[u8; 4] = b"BC\xc0\xde";

/// What can come next in a block. Higher numbers are records in the form of an abbreviation.
const END_BLOCK: u64 = 0;
const ENTER_BLOCK: u64 = 1;
const DEFINE_ABBREVIATION: u64 = 2;
const PLAIN_RECORD: u64 = 3;
const FIRST_ABBREVIATION: u64 = 4;

/// The encodings of an abbreviation's operands.
const FIXED: u64 = 1;
const VARIABLE: u64 = 2;
const ARRAY: u64 = 3;
const SIX_BIT_CHARACTER: u64 = 4;
const BLOB: u64 = 5;

/// The record of a BLOCKINFO block that says which blocks the next abbreviations are for.
const SET_BLOCK_ID: u64 = 1;

pub fn is_bitcode(data: &[u8]) -> bool {
    data.starts_with(MAGIC)
}

#[derive(Clone, Copy)]
enum Operand {
    Literal(u64),
    Fixed(u8),
    Variable(u8),
    Array,
    Blob,
}

type Abbreviation = Rc<[Operand]>;

/// The abbreviations that a BLOCKINFO block gives to all blocks of an ID.
#[derive(Default)]
pub struct BlockInfo(HashMap<u64, Rc<Vec<Abbreviation>>>);

pub struct Block<'a> {
    pub id: u64,
    cursor: Cursor<'a>,
    width: u8,
    inherited: Rc<Vec<Abbreviation>>,
    own: Vec<Abbreviation>,
    /// The operands of the latest record.
    pub values: Vec<u64>,
    pub blob: &'a [u8],
    /// Literal operands take no bits, so their number needs a bound of its own.
    allowance: usize,
}

pub enum Item<'a> {
    Block(Block<'a>),
    /// Its code.
    Record(u64),
    End,
}

impl<'a> Block<'a> {
    /// The level outside all blocks, after the magic.
    pub fn top(data: &'a [u8]) -> Self {
        Self::new(u64::MAX, data, 2, Rc::default())
    }

    fn new(id: u64, data: &'a [u8], width: u8, inherited: Rc<Vec<Abbreviation>>) -> Self {
        let (own, values, blob) = Default::default();
        Self {
            id,
            cursor: Cursor::new(data),
            width,
            inherited,
            own,
            values,
            blob,
            allowance: 16 * data.len(),
        }
    }

    pub fn bytes_left(&self) -> usize {
        self.cursor.unconsumed_bit_len() / 8
    }

    /// The first `count` strings of the blob of a record of metadata strings: their lengths, and
    /// from `offset` on their characters.
    pub fn strings(&self, count: u64, offset: u64) -> Option<Vec<&'a [u8]>> {
        let (lengths, mut characters) = self.blob.split_at_checked(offset.try_into().ok()?)?;
        let mut lengths = Self::top(lengths);
        (0..count).map(|_| characters.split_off(..lengths.variable(6)?.try_into().ok()?)).collect()
    }

    fn variable(&mut self, width: u8) -> Option<u64> {
        let (mut value, mut shift) = (0, 0);
        loop {
            let (chunk, more) = (self.cursor.read(width).ok()?, 1 << (width - 1));
            value |= (chunk & (more - 1)).checked_shl(shift)?;
            if chunk & more == 0 {
                return Some(value);
            }
            shift += u32::from(width) - 1;
        }
    }

    fn aligned_bytes(&mut self, length: u64) -> Option<&'a [u8]> {
        self.cursor.align32().ok()?;
        let length = usize::try_from(length).ok().filter(|length| *length <= self.bytes_left())?;
        let bytes = self.cursor.read_bytes(length).ok()?;
        self.cursor.align32().ok().map(|()| bytes)
    }

    /// `None` if the stream is corrupt.
    pub fn next(&mut self, info: &BlockInfo) -> Option<Item<'a>> {
        loop {
            match self.cursor.read(self.width).ok()? {
                END_BLOCK => return Some(Item::End),
                ENTER_BLOCK => {
                    let (id, width) = (self.variable(8)?, self.variable(4)?);
                    self.cursor.align32().ok()?;
                    let words = self.cursor.read(32).ok()?;
                    let width = u8::try_from(width).ok().filter(|width| (2..=32).contains(width))?;
                    let inherited = info.0.get(&id).cloned().unwrap_or_default();
                    return Some(Item::Block(Self::new(
                        id,
                        self.aligned_bytes(4 * words)?,
                        width,
                        inherited,
                    )));
                }
                DEFINE_ABBREVIATION => {
                    let abbreviation = self.abbreviation()?;
                    self.own.push(abbreviation);
                }
                PLAIN_RECORD => {
                    let code = self.variable(6)?;
                    self.values.clear();
                    self.array(Operand::Variable(6))?;
                    return Some(Item::Record(code));
                }
                number => {
                    return self
                        .abbreviated(usize::try_from(number - FIRST_ABBREVIATION).ok()?)
                        .map(Item::Record);
                }
            }
        }
    }

    /// Calls `found` with each record's code and operands, passing over inner blocks.
    pub fn records(mut self, info: &BlockInfo, mut found: impl FnMut(u64, &[u64])) -> Option<()> {
        loop {
            match self.next(info)? {
                Item::Record(code) => found(code, &self.values),
                Item::Block(_) => {}
                Item::End => return Some(()),
            }
        }
    }

    /// Reads this block as a BLOCKINFO block.
    pub fn into_info(mut self) -> Option<BlockInfo> {
        let (mut info, mut current) = (BlockInfo::default(), None);
        loop {
            let item = self.next(&BlockInfo::default())?;
            if let Some(id) = current {
                Rc::make_mut(info.0.entry(id).or_default()).append(&mut self.own);
            }
            match item {
                Item::Record(SET_BLOCK_ID) => current = self.values.first().copied(),
                Item::End => return Some(info),
                _ => {}
            }
        }
    }

    fn abbreviation(&mut self) -> Option<Abbreviation> {
        let mut operands = Vec::new();
        for _ in 0..self.variable(5)? {
            if self.cursor.read(1).ok()? == 1 {
                operands.push(Operand::Literal(self.variable(8)?));
                continue;
            }
            operands.push(match self.cursor.read(3).ok()? {
                encoding @ (FIXED | VARIABLE) => match (encoding, self.variable(5)?) {
                    (_, 0) => Operand::Literal(0),
                    (FIXED, width @ ..=32) => Operand::Fixed(width as u8),
                    (VARIABLE, width @ 2..=32) => Operand::Variable(width as u8),
                    _ => return None,
                },
                ARRAY => Operand::Array,
                // No text is read from them, so they stay numbers.
                SIX_BIT_CHARACTER => Operand::Fixed(6),
                BLOB => Operand::Blob,
                _ => return None,
            });
        }
        Some(operands.into())
    }

    fn scalar(&mut self, operand: Operand) -> Option<()> {
        self.allowance = self.allowance.checked_sub(1)?;
        let value = match operand {
            Operand::Literal(value) => value,
            Operand::Fixed(width) => self.cursor.read(width).ok()?,
            Operand::Variable(width) => self.variable(width)?,
            Operand::Array | Operand::Blob => return None,
        };
        self.values.push(value);
        Some(())
    }

    fn array(&mut self, element: Operand) -> Option<()> {
        (0..self.variable(6)?).try_for_each(|_| self.scalar(element))
    }

    fn abbreviated(&mut self, index: usize) -> Option<u64> {
        let abbreviation =
            self.inherited.get(index).or_else(|| self.own.get(index - self.inherited.len()))?.clone();
        self.values.clear();
        let mut operands = abbreviation.iter().copied();
        while let Some(operand) = operands.next() {
            match operand {
                Operand::Array => self.array(operands.next()?)?,
                Operand::Blob => {
                    let length = self.variable(6)?;
                    self.blob = self.aligned_bytes(length)?;
                }
                _ => self.scalar(operand)?,
            }
        }
        (!self.values.is_empty()).then(|| self.values.remove(0))
    }
}
