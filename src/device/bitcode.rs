//! LLVM bitcode, the device half of an `-fgpu-rdc` object. The numbers are those of LLVM's
//! `LLVMBitCodes.h`.

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::Reader;
use super::bitstream::{self, Block, BlockInfo, Item};
use crate::bytes;
use crate::model::{Argument, Body, CodeFormat, CodeObject, Kernel, Variable};

const BLOCK_INFO: u64 = 0;
const MODULE: u64 = 8;
const ATTRIBUTE_LISTS: u64 = 9;
const ATTRIBUTE_GROUPS: u64 = 10;
const FUNCTION_BODY: u64 = 12;
const TYPES: u64 = 17;
const STRING_TABLE: u64 = 23;

const GLOBAL_VARIABLE: u64 = 7;
const FUNCTION: u64 = 8;

/// The calling conventions of PTX, SPIR and AMDGPU kernels.
const KERNEL_CONVENTIONS: [u64; 3] = [71, 76, 91];
const LOCAL_LINKAGES: [u64; 4] = [3, 9, 13, 14];
/// The attributes `byval` and `byref`, which give the type behind a pointer.
const POINTEE_ATTRIBUTES: [u64; 2] = [3, 69];

#[derive(Clone)]
enum Type {
    Sized { size: u64, alignment: u64 },
    Function { parameters: Vec<u64> },
    Other,
}

#[derive(Default)]
struct Module {
    types: Vec<Type>,
    attribute_lists: Vec<Vec<u64>>,
    /// By attribute group: the parameter, counted from 1, and the type that it points at.
    pointees: HashMap<u64, (u64, u64)>,
    variables: Vec<Vec<u64>>,
    /// The records of the functions that have bodies; those follow in the same order.
    functions: Vec<Vec<u64>>,
    empty_bodies: Vec<bool>,
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    files(reader, data, object).context("the LLVM bitcode is cut short or corrupt")?;
    Ok(CodeFormat::Bitcode)
}

/// `ld -r` puts whole bitcode files one after another. Names come last, in a string table.
fn files(reader: &mut Reader, mut rest: &[u8], object: &mut CodeObject) -> Option<()> {
    let (mut waiting, mut complete) = (Vec::new(), false);
    while let Some(start) = rest.iter().position(|byte| *byte != 0) {
        rest = rest[start..].strip_prefix(bitstream::MAGIC).unwrap_or(&rest[start..]);
        let mut top = Block::top(rest);
        let Item::Block(mut block) = top.next(&BlockInfo::default())? else { return None };
        rest = &rest[rest.len() - top.bytes_left()..];
        match block.id {
            MODULE => waiting.push(Module::parse(block)?),
            STRING_TABLE => {
                block.next(&BlockInfo::default())?;
                complete |= !waiting.is_empty();
                waiting.drain(..).try_for_each(|module| module.declare(block.blob, reader, object))?;
                reader.forget_padded_sizes(object, block.blob);
            }
            _ => {}
        }
    }
    (complete && waiting.is_empty()).then_some(())
}

impl Module {
    fn parse(mut block: Block) -> Option<Self> {
        let (mut module, mut info) = (Self::default(), BlockInfo::default());
        loop {
            match block.next(&info)? {
                Item::Record(GLOBAL_VARIABLE) => module.variables.push(block.values.clone()),
                Item::Record(FUNCTION) if *block.values.get(4)? == 0 => {
                    module.functions.push(block.values.clone())
                }
                Item::Record(_) => {}
                Item::Block(inner) => match inner.id {
                    BLOCK_INFO => info = inner.into_info()?,
                    TYPES => inner.records(&info, |code, values| module.add_type(code, values))?,
                    ATTRIBUTE_LISTS => {
                        inner.records(&info, |_, groups| module.attribute_lists.push(groups.to_vec()))?
                    }
                    ATTRIBUTE_GROUPS => {
                        inner.records(&info, |_, values| module.pointees.extend(pointee(values)))?
                    }
                    FUNCTION_BODY => module.empty_bodies.push(only_returns(inner, &info)?),
                    _ => {}
                },
                Item::End => return Some(module),
            }
        }
    }

    fn sized(&self, id: u64) -> Option<(u64, u64)> {
        match self.types.get(usize::try_from(id).ok()?)? {
            Type::Sized { size, alignment } => Some((*size, *alignment)),
            _ => None,
        }
    }

    fn add_type(&mut self, code: u64, values: &[u64]) {
        let scalar = |size: u64| Some((size, size));
        let sized = match (code, values) {
            // The count of types, and the name of the next structure.
            (1 | 19, _) => return,
            (21, [_variadic, _result, parameters @ ..]) => {
                return self.types.push(Type::Function { parameters: parameters.to_vec() });
            }
            (3, _) => scalar(4),
            (4, _) => scalar(8),
            (10 | 23, _) => scalar(2),
            (7, [bits @ 1..=64]) => scalar(bits.div_ceil(8).next_power_of_two()),
            // Pointers to flat, global and constant memory.
            (8, [_, 0 | 1 | 4]) | (25, [0 | 1 | 4]) => scalar(8),
            (11, [count, element]) => self
                .sized(*element)
                .and_then(|(size, alignment)| Some((size.checked_mul(*count)?, alignment))),
            (12, [count, element]) => self
                .sized(*element)
                .and_then(|(size, _)| scalar(size.checked_mul(*count)?.checked_next_power_of_two()?)),
            (18 | 20, [packed, fields @ ..]) => self.structure(*packed != 0, fields),
            _ => None,
        };
        self.types.push(sized.map_or(Type::Other, |(size, alignment)| Type::Sized { size, alignment }));
    }

    fn structure(&self, packed: bool, fields: &[u64]) -> Option<(u64, u64)> {
        let (mut end, mut widest) = (0u64, 1);
        for field in fields {
            let (size, alignment) = self.sized(*field)?;
            let alignment = if packed { 1 } else { alignment };
            (end, widest) =
                (end.checked_next_multiple_of(alignment)?.checked_add(size)?, widest.max(alignment));
        }
        Some((end.checked_next_multiple_of(widest)?, widest))
    }

    fn arguments(&self, signature: u64, attributes: u64) -> Option<Vec<Argument>> {
        let Type::Function { parameters } = self.types.get(usize::try_from(signature).ok()?)? else {
            return None;
        };
        let groups =
            attributes.checked_sub(1).and_then(|list| self.attribute_lists.get(usize::try_from(list).ok()?));
        let pointees: HashMap<u64, u64> =
            groups.into_iter().flatten().filter_map(|group| self.pointees.get(group).copied()).collect();
        let size = |(position, id): (u64, &u64)| {
            self.sized(*pointees.get(&position).unwrap_or(id))?.0.try_into().ok()
        };
        (1..)
            .zip(parameters)
            .map(|parameter| Some(Argument { offset: None, size: size(parameter)? }))
            .collect()
    }

    fn declare(&self, strings: &[u8], reader: &mut Reader, object: &mut CodeObject) -> Option<()> {
        for record in &self.variables {
            let &[offset, length, value_type, _flags, initializer, linkage, ..] = &record[..] else {
                return None;
            };
            if initializer != 0 {
                let name = reader.code.names.intern(bytes::slice(strings, offset, length)?);
                let size = self.sized(value_type).map(|(size, _)| size);
                object.variables.push(Variable { name, size, local: LOCAL_LINKAGES.contains(&linkage) });
            }
        }
        for (index, record) in self.functions.iter().enumerate() {
            let &[offset, length, signature, convention, _declared, linkage, attributes, ..] = &record[..]
            else {
                return None;
            };
            if KERNEL_CONVENTIONS.contains(&convention) {
                object.kernels.push(Kernel {
                    name: reader.code.names.intern(bytes::slice(strings, offset, length)?),
                    layout: self
                        .arguments(signature, attributes)
                        .map(|arguments| reader.code.layouts.intern(&arguments)),
                    body: if *self.empty_bodies.get(index)? { Body::Returns } else { Body::Works },
                    local: LOCAL_LINKAGES.contains(&linkage),
                    ..Kernel::default()
                });
            }
        }
        Some(())
    }
}

/// The `byval` or `byref` in an attribute group. Attributes with a type come before any whose
/// length is harder to tell.
fn pointee(values: &[u64]) -> Option<(u64, (u64, u64))> {
    let [group, parameter, attributes @ ..] = values else { return None };
    let mut rest = attributes;
    loop {
        rest = match rest {
            [6, key, id, ..] if POINTEE_ATTRIBUTES.contains(key) => return Some((*group, (*parameter, *id))),
            [0 | 5, _, after @ ..] | [1 | 6, _, _, after @ ..] => after,
            _ => return None,
        };
    }
}

fn only_returns(mut body: Block, info: &BlockInfo) -> Option<bool> {
    const RETURN: u64 = 10;
    loop {
        match body.next(info)? {
            // The count of basic blocks, and debug locations and records.
            Item::Block(_) | Item::Record(1 | 33 | 35 | 61..=65) => {}
            Item::Record(code) => return Some(code == RETURN),
            Item::End => return Some(false),
        }
    }
}
