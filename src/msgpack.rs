//! A borrowing MessagePack cursor. Most of a code object's metadata is of no interest, so
//! skipping is the fast path; it keeps a count instead of recursing.

use std::fmt;

use rmp::Marker;

#[derive(Debug, Clone, Copy)]
pub struct Malformed;

impl fmt::Display for Malformed {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str("its MessagePack data is cut short or has a value of the wrong type")
    }
}

impl std::error::Error for Malformed {}

pub type Parsed<T> = Result<T, Malformed>;

#[derive(Clone, Copy)]
pub struct Cursor<'a> {
    pub rest: &'a [u8],
}

enum Token<'a> {
    Unsigned(u64),
    Text(&'a [u8]),
    Array(u64),
    Map(u64),
    Other,
}

impl<'a> Cursor<'a> {
    pub fn new(data: &'a [u8]) -> Self {
        Self { rest: data }
    }

    #[inline(always)]
    fn take(&mut self, length: u64) -> Parsed<&'a [u8]> {
        let length = usize::try_from(length).map_err(|_| Malformed)?;
        self.rest.split_off(..length).ok_or(Malformed)
    }

    #[inline(always)]
    fn number(&mut self, width: u64) -> Parsed<u64> {
        Ok(self.take(width)?.iter().fold(0, |value, byte| value << 8 | u64::from(*byte)))
    }

    /// Short strings and small integers are nearly all there is, so they are tested first.
    #[inline(always)]
    fn token(&mut self) -> Parsed<Token<'a>> {
        match *self.rest.split_off_first().ok_or(Malformed)? {
            byte @ 0xa0..=0xbf => self.take(u64::from(byte & 0x1f)).map(Token::Text),
            byte @ 0..=0x7f => Ok(Token::Unsigned(byte.into())),
            byte @ 0x80..=0x8f => Ok(Token::Map((byte & 0xf).into())),
            byte => self.rare_token(Marker::from_u8(byte)),
        }
    }

    fn rare_token(&mut self, marker: Marker) -> Parsed<Token<'a>> {
        let mut sized = |width, extra| self.number(width).and_then(|size| self.take(size + extra));
        Ok(match marker {
            Marker::Str8 => Token::Text(sized(1, 0)?),
            Marker::Str16 => Token::Text(sized(2, 0)?),
            Marker::Str32 => Token::Text(sized(4, 0)?),
            Marker::Bin8 => sized(1, 0).map(|_| Token::Other)?,
            Marker::Bin16 => sized(2, 0).map(|_| Token::Other)?,
            Marker::Bin32 => sized(4, 0).map(|_| Token::Other)?,
            Marker::Ext8 => sized(1, 1).map(|_| Token::Other)?,
            Marker::Ext16 => sized(2, 1).map(|_| Token::Other)?,
            Marker::Ext32 => sized(4, 1).map(|_| Token::Other)?,
            Marker::U8 => Token::Unsigned(self.number(1)?),
            Marker::U16 => Token::Unsigned(self.number(2)?),
            Marker::U32 => Token::Unsigned(self.number(4)?),
            Marker::U64 => Token::Unsigned(self.number(8)?),
            Marker::FixArray(length) => Token::Array(length.into()),
            Marker::Array16 => Token::Array(self.number(2)?),
            Marker::Array32 => Token::Array(self.number(4)?),
            Marker::Map16 => Token::Map(self.number(2)?),
            Marker::Map32 => Token::Map(self.number(4)?),
            Marker::Reserved => return Err(Malformed),
            _ => self.take(fixed_length(marker)).map(|_| Token::Other)?,
        })
    }

    #[inline(always)]
    pub fn skip(&mut self) -> Parsed<()> {
        let mut pending: u64 = 1;
        while pending > 0 {
            pending -= 1;
            match self.token()? {
                Token::Array(length) => pending = pending.saturating_add(length),
                Token::Map(length) => pending = pending.saturating_add(2 * length),
                _ => {}
            }
        }
        Ok(())
    }

    #[inline(always)]
    pub fn text(&mut self) -> Parsed<&'a [u8]> {
        if let Token::Text(text) = self.token()? { Ok(text) } else { Err(Malformed) }
    }

    #[inline(always)]
    pub fn unsigned<T: TryFrom<u64>>(&mut self) -> Parsed<T> {
        let Token::Unsigned(value) = self.token()? else { return Err(Malformed) };
        T::try_from(value).map_err(|_| Malformed)
    }

    /// Calls `item` for each element of an array; it must consume the element.
    #[inline(always)]
    pub fn array(&mut self, mut item: impl FnMut(&mut Self) -> Parsed<()>) -> Parsed<()> {
        let Token::Array(length) = self.token()? else { return Err(Malformed) };
        (0..length).try_for_each(|_| item(self))
    }

    /// Calls `entry` with each key of a map; it must consume the value.
    #[inline(always)]
    pub fn map(&mut self, mut entry: impl FnMut(&'a [u8], &mut Self) -> Parsed<()>) -> Parsed<()> {
        let Token::Map(length) = self.token()? else { return Err(Malformed) };
        for _ in 0..length {
            let key = self.text()?;
            entry(key, self)?;
        }
        Ok(())
    }
}

fn fixed_length(marker: Marker) -> u64 {
    match marker {
        Marker::I8 => 1,
        Marker::I16 | Marker::FixExt1 => 2,
        Marker::FixExt2 => 3,
        Marker::I32 | Marker::F32 => 4,
        Marker::FixExt4 => 5,
        Marker::I64 | Marker::F64 => 8,
        Marker::FixExt8 => 9,
        Marker::FixExt16 => 17,
        _ => 0,
    }
}
