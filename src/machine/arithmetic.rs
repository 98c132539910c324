//! The arithmetic and the flags that both CPUs share.

use super::Value;
use crate::bytes::{low_bits, sign_extend};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Flags {
    negative: bool,
    zero: bool,
    /// Set when a subtraction borrows or an addition carries, as on x86.
    pub carry: bool,
    overflow: bool,
}

#[derive(Clone, Copy)]
pub enum Condition {
    Equal,
    Below,
    BelowOrEqual,
    Less,
    LessOrEqual,
    Negative,
    Overflow,
}

impl Flags {
    pub fn satisfy(self, condition: Condition) -> bool {
        let Self { negative, zero, carry, overflow } = self;
        match condition {
            Condition::Equal => zero,
            Condition::Below => carry,
            Condition::BelowOrEqual => carry || zero,
            Condition::Less => negative != overflow,
            Condition::LessOrEqual => zero || negative != overflow,
            Condition::Negative => negative,
            Condition::Overflow => overflow,
        }
    }
}

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Operation {
    Add,
    Subtract,
    And,
    Or,
    Xor,
    ShiftLeft,
    ShiftRight,
    ShiftRightSigned,
}

impl Operation {
    /// The result in `bits` bits, and the flags that it sets.
    pub fn apply(self, left: Value, right: Value, bits: u32) -> Option<(u64, Flags)> {
        let mask = low_bits(bits);
        let (left, right) = (left? & mask, right? & mask);
        // Both CPUs take a shift count modulo 32, or modulo 64 for 64 bits.
        let count = right as u32 % bits.max(32);
        let result = mask
            & match self {
                Self::Add => left.wrapping_add(right),
                Self::Subtract => left.wrapping_sub(right),
                Self::And => left & right,
                Self::Or => left | right,
                Self::Xor => left ^ right,
                Self::ShiftLeft => left.unbounded_shl(count),
                Self::ShiftRight => left.unbounded_shr(count),
                Self::ShiftRightSigned => {
                    sign_extend(left, bits).cast_signed().unbounded_shr(count).cast_unsigned()
                }
            };
        let sign_bit = mask ^ (mask >> 1);
        let sign = |value: u64| value & sign_bit != 0;
        let (carry, overflow) = match self {
            Self::Add => (result < left, sign((left ^ result) & (right ^ result))),
            Self::Subtract => (left < right, sign((left ^ right) & (left ^ result))),
            _ => (false, false),
        };
        Some((result, Flags { negative: sign(result), zero: result == 0, carry, overflow }))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn flags(operation: Operation, left: u64, right: u64, bits: u32) -> Flags {
        operation.apply(Some(left), Some(right), bits).unwrap().1
    }

    #[test]
    fn a_subtraction_orders_any_two_bytes_as_rust_does() {
        for (left, right) in (0..=u8::MAX).flat_map(|left| (0..=u8::MAX).map(move |right| (left, right))) {
            let flags = flags(Operation::Subtract, left.into(), right.into(), 8);
            let (signed_left, signed_right) = (left.cast_signed(), right.cast_signed());
            let (difference, overflows) = signed_left.overflowing_sub(signed_right);
            assert_eq!(flags.satisfy(Condition::Equal), left == right);
            assert_eq!(flags.satisfy(Condition::Below), left < right);
            assert_eq!(flags.satisfy(Condition::BelowOrEqual), left <= right);
            assert_eq!(flags.satisfy(Condition::Less), signed_left < signed_right);
            assert_eq!(flags.satisfy(Condition::LessOrEqual), signed_left <= signed_right);
            assert_eq!(flags.satisfy(Condition::Negative), difference < 0);
            assert_eq!(flags.satisfy(Condition::Overflow), overflows);
        }
    }

    #[test]
    fn an_addition_carries_and_overflows_at_its_own_width() {
        let mut random = fastrand::Rng::with_seed(1);
        let edges = [0, 1, i32::MAX as u64, u32::MAX.into(), i64::MAX as u64, 1 << 63, u64::MAX];
        let values: Vec<u64> = edges.into_iter().chain((0..50).map(|_| random.u64(..))).collect();
        for (&left, &right) in values.iter().flat_map(|left| values.iter().map(move |right| (left, right))) {
            let wide = flags(Operation::Add, left, right, 64);
            assert_eq!(wide.carry, left.checked_add(right).is_none());
            assert_eq!(wide.overflow, left.cast_signed().checked_add(right.cast_signed()).is_none());
            let narrow = flags(Operation::Add, left, right, 32);
            assert_eq!(narrow.carry, (left as u32).checked_add(right as u32).is_none());
            assert_eq!(narrow.overflow, (left as i32).checked_add(right as i32).is_none());
            assert_eq!(narrow.zero, (left as u32).wrapping_add(right as u32) == 0);
        }
    }

    #[test]
    fn logic_clears_carry_and_overflow() {
        let expected = Flags { negative: true, zero: false, carry: false, overflow: false };
        assert_eq!(flags(Operation::And, u64::MAX, 0x8000_0000, 32), expected);
        assert_eq!(flags(Operation::Xor, 1 << 32, 0, 32), Flags { negative: false, zero: true, ..expected });
    }

    #[test]
    fn shifts_wrap_their_count_and_keep_their_width() {
        let result = |operation: Operation, left, count, bits| {
            operation.apply(Some(left), Some(count), bits).map(|(result, _)| result)
        };
        assert_eq!(result(Operation::ShiftLeft, 1, 33, 32), Some(2));
        assert_eq!(result(Operation::ShiftLeft, 1, 33, 64), Some(1 << 33));
        assert_eq!(result(Operation::ShiftLeft, 1, 9, 8), Some(0));
        assert_eq!(result(Operation::ShiftRight, 0x8000_0000, 4, 32), Some(0x0800_0000));
        assert_eq!(result(Operation::ShiftRightSigned, 0x8000_0000, 4, 32), Some(0xf800_0000));
    }

    #[test]
    fn an_unknown_operand_gives_an_unknown_result() {
        assert_eq!(Operation::Add.apply(None, Some(1), 64), None);
        assert_eq!(Operation::Or.apply(Some(1), None, 64), None);
    }
}
