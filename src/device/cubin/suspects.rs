//! Which kernels could be stubs, going by the tables alone.
//!
//! A cubin's attributes list where each kernel exits and what it calls. That clears nearly every
//! kernel, so most cubins never need their code inflated.

use super::Tables;
use super::attributes::KernelAttributes;
use crate::device::body::sass;
use crate::model::{Body, Kernel};

/// In bytes.
const NARROW_INSTRUCTION: u32 = 8;
const WIDE_INSTRUCTION: u32 = 16;

/// Lengths in instructions, up to a kernel's last exit.
const BARE_CALL: u32 = 4;
const CALL_WITH_ARGUMENTS: u32 = 24;
const ASSERTION: u32 = 28;
const MESSAGE: u32 = 64;
/// A kernel with more bytes than this does more than print, on every target.
const LONGEST_STUB: u32 = 4096;
/// A trap may stand between a failed assertion and the exit.
const FROM_CALL_TO_EXIT: u32 = 2;

/// With no more registers than this, none are left for an address beside the stack pointer.
const TOO_FEW_FOR_AN_ADDRESS: u16 = 2;
/// What the least kernel is given from sm_70 on.
const FEWEST_REGISTERS: u16 = 4;
/// The calling convention gives a kernel that calls at least this many.
const REGISTERS_OF_A_CALLER: u16 = 22;

/// `None` if only its code can tell.
pub fn body(kernel: &Kernel, attributes: &KernelAttributes, tables: &Tables) -> Option<Body> {
    let capability = tables.capability;
    if capability < sass::FIRST_KNOWN {
        return Some(Body::Unknown);
    }
    let instruction_size = if capability < sass::FIRST_WIDE { NARROW_INSTRUCTION } else { WIDE_INSTRUCTION };
    let length = attributes.last_exit? / instruction_size;
    if attributes.exits == 1 && is_only_a_prologue(capability, length, kernel.registers) {
        return Some(Body::Returns);
    }
    let calls = |name: &[u8]| attributes.external_functions().any(|symbol| tables.is_named(symbol, name));
    if is_only_a_call(capability, length, attributes) && !tables.has_line_table && calls(b"__assertfail") {
        return Some(Body::FailsAssertion);
    }
    let ends_with_a_call = attributes
        .last_external_call
        .is_some_and(|call| length.abs_diff(call / instruction_size) <= FROM_CALL_TO_EXIT);
    let fewest_registers =
        if capability < sass::FIRST_WIDE { TOO_FEW_FOR_AN_ADDRESS } else { FEWEST_REGISTERS };
    let is_idle_or_calls = kernel.registers <= fewest_registers || kernel.registers >= REGISTERS_OF_A_CALLER;
    // The functions that a kernel calls count toward its size, unless they were compiled apart.
    let is_small = kernel.code_size <= LONGEST_STUB;
    let is_suspect = (is_small && length <= BARE_CALL)
        || (is_small && length <= CALL_WITH_ARGUMENTS && is_idle_or_calls)
        || (length <= ASSERTION && attributes.exits == 1 && calls(b"__assertfail"))
        || (length <= MESSAGE && (tables.has_line_table || calls(b"vprintf")))
        || (attributes.exits == 1 && ends_with_a_call);
    if is_suspect {
        None
    } else if is_small && calls(b"vprintf") {
        // It may only print, like a shorter build of it for another target.
        Some(Body::Unknown)
    } else {
        Some(Body::Works)
    }
}

/// Whether it runs straight into one call and exits. A condition would take instructions beyond the
/// ones that pass an assertion's five arguments, and an exit of its own.
fn is_only_a_call(capability: u32, length: u32, attributes: &KernelAttributes) -> bool {
    const HOPPER: u32 = 90;
    let longest = match capability {
        HOPPER.. => 18,
        sass::FIRST_WIDE.. => 21,
        _ => return false,
    };
    let after_the_call = attributes.last_external_call.map(|call| call / WIDE_INSTRUCTION + 1);
    let is_each_alone = attributes.exits == 1
        && attributes.external_calls == 1
        && attributes.external_functions().count() == 1;
    length <= longest && is_each_alone && after_the_call == Some(length)
}

/// Whether the instructions before the exit can only be those that every kernel starts with.
fn is_only_a_prologue(capability: u32, length: u32, registers: u16) -> bool {
    const TURING: u32 = 75;
    match capability {
        // It sets the stack pointer.
        TURING.. => length == 1,
        // Volta adds a shuffle that does nothing.
        sass::FIRST_WIDE.. => length <= 2,
        // Padding keeps the exit out of the first group of four.
        _ => length <= 6 && registers <= TOO_FEW_FOR_AN_ADDRESS,
    }
}
