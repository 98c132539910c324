//! LLVM bitcode, the device half of an `-fgpu-rdc` object.

use anyhow::{Context, Result};
use foldhash::{HashMap, HashSet};

use super::bitcodes::{attribute, block, convention, instruction, linkage, metadata, module, types};
use super::bitstream::{self, Block, BlockInfo, Item};
use super::{Reader, forget_padded_sizes, generated};
use crate::bytes;
use crate::gpu::Vendor;
use crate::model::{Argument, Body, CodeFormat, CodeObject, Kernel, Variable};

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
    /// The value number and record of each function that has a body; those follow in the same order.
    functions: Vec<(u64, Vec<u64>)>,
    /// Where the string table has the name of each variable and function, by value number.
    names: Vec<(u64, u64)>,
    /// The value numbers of the functions that only metadata marks as kernels.
    annotated_kernels: HashSet<u64>,
    empty_bodies: Vec<bool>,
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    files(reader, data, object).context("the LLVM bitcode is cut short or corrupt")?;
    Ok(CodeFormat::Bitcode)
}

/// Whether a bitcode file's first module is for a GPU, and not for a host.
pub fn is_for_a_gpu(data: &[u8]) -> bool {
    let starts =
        |triple: Vec<u8>| ["amdg", "nvptx", "spir"].iter().any(|cpu| triple.starts_with(cpu.as_bytes()));
    triple(data).is_some_and(starts)
}

fn triple(data: &[u8]) -> Option<Vec<u8>> {
    let (mut block, info) = (Block::top(data.strip_prefix(bitstream::MAGIC)?), BlockInfo::default());
    loop {
        match block.next(&info)? {
            Item::Block(inner) if inner.id == block::MODULE => block = inner,
            Item::Record(module::TRIPLE) => {
                return Some(block.values.iter().map(|byte| *byte as u8).collect());
            }
            Item::Block(_) | Item::Record(_) => {}
            Item::End => return None,
        }
    }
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
            block::MODULE => waiting.push(Module::parse(block, object.target.vendor())?),
            block::STRING_TABLE => {
                block.next(&BlockInfo::default())?;
                complete |= !waiting.is_empty();
                waiting.drain(..).try_for_each(|module| module.declare(block.blob, reader, object))?;
            }
            _ => {}
        }
    }
    (complete && waiting.is_empty()).then_some(())
}

impl Module {
    fn parse(mut block: Block, vendor: Vendor) -> Option<Self> {
        let (mut module, mut info) = (Self::default(), BlockInfo::default());
        loop {
            match block.next(&info)? {
                Item::Record(code @ (module::VARIABLE | module::FUNCTION)) => {
                    module.add_value(code, &block.values)?
                }
                Item::Record(_) => {}
                Item::Block(inner) => match inner.id {
                    block::INFO => info = inner.into_info()?,
                    block::TYPES => inner.records(&info, |code, values| module.add_type(code, values))?,
                    block::ATTRIBUTE_LISTS => {
                        inner.records(&info, |_, groups| module.attribute_lists.push(groups.to_vec()))?
                    }
                    block::ATTRIBUTE_GROUPS => {
                        inner.records(&info, |_, values| module.pointees.extend(pointee(values)))?
                    }
                    block::METADATA if vendor == Vendor::Nvidia => {
                        module.annotated_kernels.extend(annotated_kernels(inner, &info)?)
                    }
                    block::FUNCTION_BODY => module.empty_bodies.push(only_returns(inner, &info)?),
                    _ => {}
                },
                Item::End => return Some(module),
            }
        }
    }

    fn add_value(&mut self, code: u64, record: &[u64]) -> Option<()> {
        let &[offset, length, _type, _, only_declared, ..] = record else { return None };
        if code == module::VARIABLE {
            self.variables.push(record.to_vec());
        } else if only_declared == 0 {
            self.functions.push((self.names.len() as u64, record.to_vec()));
        }
        self.names.push((offset, length));
        Some(())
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
            (types::COUNT | types::STRUCTURE_NAME, _) => return,
            (types::FUNCTION, [_variadic, _result, parameters @ ..]) => {
                return self.types.push(Type::Function { parameters: parameters.to_vec() });
            }
            (types::FLOAT, _) => scalar(4),
            (types::DOUBLE, _) => scalar(8),
            (types::HALF | types::BFLOAT, _) => scalar(2),
            (types::INTEGER, [bits @ 1..=64]) => scalar(bits.div_ceil(8).next_power_of_two()),
            (types::POINTER, [_, space]) | (types::OPAQUE_POINTER, [space])
                if types::WIDE_ADDRESS_SPACES.contains(space) =>
            {
                scalar(8)
            }
            (types::ARRAY, [count, element]) => self
                .sized(*element)
                .and_then(|(size, alignment)| Some((size.checked_mul(*count)?, alignment))),
            (types::VECTOR, [count, element]) => self
                .sized(*element)
                .and_then(|(size, _)| scalar(size.checked_mul(*count)?.checked_next_power_of_two()?)),
            (types::ANONYMOUS_STRUCTURE | types::NAMED_STRUCTURE, [packed, fields @ ..]) => {
                self.structure(*packed != 0, fields)
            }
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
                let name = bytes::slice(strings, offset, length)?;
                object.variables.push(Variable {
                    name: reader.code.names.intern(name),
                    size: self.sized(value_type).map(|(size, _)| size),
                    generated: generated::by_clang(name),
                    local: linkage::LOCAL.contains(&linkage),
                });
            }
        }
        for (index, (number, record)) in self.functions.iter().enumerate() {
            let &[offset, length, signature, convention, _declared, linkage, attributes, ..] = &record[..]
            else {
                return None;
            };
            if convention::KERNELS.contains(&convention) || self.annotated_kernels.contains(number) {
                object.kernels.push(Kernel {
                    name: reader.code.names.intern(bytes::slice(strings, offset, length)?),
                    layout: self
                        .arguments(signature, attributes)
                        .map(|arguments| reader.code.layouts.intern(&arguments)),
                    body: if *self.empty_bodies.get(index)? { Body::Returns } else { Body::Works },
                    local: linkage::LOCAL.contains(&linkage),
                    ..Kernel::default()
                });
            }
        }
        let mut names =
            self.names.iter().filter_map(|(offset, length)| bytes::slice(strings, *offset, *length));
        if names.any(generated::by_address_sanitizer) {
            forget_padded_sizes(object);
        }
        Some(())
    }
}

/// Up to clang 19, an NVPTX kernel is an ordinary function that a node of `nvvm.annotations` names:
/// `!{ptr @function, !"kernel", i32 1}`. Gives the value numbers of those functions.
fn annotated_kernels(mut block: Block, info: &BlockInfo) -> Option<Vec<u64>> {
    enum Metadata {
        KernelKey,
        Value(u64),
        Node(Vec<u64>),
        Other,
    }
    let (mut numbered, mut annotations) = (Vec::new(), Vec::new());
    let mut is_annotations = false;
    loop {
        let code = match block.next(info)? {
            Item::Record(code) => code,
            Item::Block(_) => continue,
            Item::End => break,
        };
        match (code, &block.values[..]) {
            (metadata::STRINGS, &[count, offset]) => {
                let classify = |text| if text == b"kernel" { Metadata::KernelKey } else { Metadata::Other };
                numbered.extend(block.strings(count, offset)?.into_iter().map(classify));
            }
            (metadata::VALUE, &[_type, value]) => numbered.push(Metadata::Value(value)),
            (metadata::NODE, operands) => numbered.push(Metadata::Node(operands.to_vec())),
            (metadata::NAME, name) => {
                is_annotations = name.iter().copied().eq("nvvm.annotations".bytes().map(u64::from))
            }
            (metadata::NAMED_NODE, nodes) if is_annotations => annotations.extend_from_slice(nodes),
            _ if metadata::UNNUMBERED.contains(&code) => {}
            _ => numbered.push(Metadata::Other),
        }
    }
    let get = |number: u64| numbered.get(usize::try_from(number).ok()?);
    // A node's operands count from 1, since 0 stands for null.
    let operand = |operand: &u64| get(operand.checked_sub(1)?);
    let kernel = |annotation: u64| {
        let Metadata::Node(operands) = get(annotation)? else { return None };
        let Metadata::Value(function) = operand(operands.first()?)? else { return None };
        operands.iter().any(|key| matches!(operand(key), Some(Metadata::KernelKey))).then_some(*function)
    };
    // Each node counts once, however often the list repeats it.
    annotations.sort_unstable();
    annotations.dedup();
    Some(annotations.into_iter().filter_map(kernel).collect())
}

/// The `byval` or `byref` in an attribute group. Attributes with a type come before any whose
/// length is harder to tell.
fn pointee(values: &[u64]) -> Option<(u64, (u64, u64))> {
    let [group, parameter, attributes @ ..] = values else { return None };
    let mut rest = attributes;
    loop {
        rest = match rest {
            [attribute::WITH_TYPE, key, id, ..] if attribute::POINTEES.contains(key) => {
                return Some((*group, (*parameter, *id)));
            }
            [attribute::PLAIN | attribute::WITHOUT_TYPE, _, after @ ..]
            | [attribute::WITH_NUMBER | attribute::WITH_TYPE, _, _, after @ ..] => after,
            _ => return None,
        };
    }
}

fn only_returns(mut body: Block, info: &BlockInfo) -> Option<bool> {
    loop {
        match body.next(info)? {
            Item::Block(_) => {}
            Item::Record(code) if instruction::does_nothing(code) => {}
            Item::Record(code) => return Some(code == instruction::RETURN),
            Item::End => return Some(false),
        }
    }
}
