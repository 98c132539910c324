//! Reads code objects into the kernels and variables that a runtime would find in them.

mod amdgpu;
mod bitcode;
mod bitstream;
mod cubin;
mod elf;
mod lines;
mod metadata;
mod ptx;
mod spirv;

use std::ops::Range;

use anyhow::{Result, bail};
use foldhash::HashMap;
use rayon::prelude::*;

use crate::bytes;
use crate::fatbin::{Entry, Stored};
use crate::gpu::Target;
use crate::inflate::Inflater;
use crate::model::{CodeFormat, CodeObject, Defect, DefectKind, DeviceCode, Form, Names, Runtime};
use crate::options::Refusal;
use elf::DeviceElf;
pub use lines::kernel_lines;

/// Which runtime's bare code object starts with these bytes, if any.
pub fn runtime_of(data: &[u8]) -> Option<Runtime> {
    match elf::machine(data)? {
        object::elf::EM_AMDGPU if amdgpu::is_for_hsa(data) => Some(Runtime::Hip),
        object::elf::EM_CUDA => Some(Runtime::Cuda),
        _ => None,
    }
}

/// The target of a code object that stands in no container, and the object without what follows.
pub fn bare(data: &[u8]) -> Option<(Target, &[u8])> {
    let target = match runtime_of(data)? {
        Runtime::Hip => amdgpu::target(data)?,
        Runtime::Cuda => cubin::target(data)?,
    };
    Some((target, DeviceElf::parse(data).map_or(data, |object| object.without_trailer())))
}

/// How the device code of one file is read.
#[derive(Clone, Copy)]
pub struct Reading<'i, 'a> {
    /// Names are borrowed from it where they lie in it.
    pub file: &'a [u8],
    pub form: Form,
    pub inflater: &'i Inflater,
    /// There are too few modules to keep the threads busy, so a module's entries are shared out.
    pub divide: bool,
}

impl<'a> Reading<'_, 'a> {
    pub fn read(self, stored: &Stored) -> DeviceCode<'a> {
        let outcome = stored.open(self.inflater, |container, entries| {
            let add = |mut reader: Reader<'a>, (index, entry)| {
                reader.add(index, entry, self.inflater);
                reader
            };
            // A thread that waits for others takes on more work, and must not hold a buffer then.
            let mut code = if self.divide && container.compressed_version.is_none() {
                let read = |range: Range<usize>| {
                    let indexed = range.into_par_iter().map(|index| (index, &entries[index]));
                    let pieces = indexed.fold(|| self.reader(), add).map(|reader| reader.code);
                    pieces.reduce_with(DeviceCode::followed_by)
                };
                // Inflating takes far longer than reading tables, so the most of it starts first.
                let inflated = |index: &usize| entries[*index].block.packing.map(|(_, size)| size);
                let slowest = (0..entries.len()).rev().max_by_key(inflated).unwrap_or(0);
                let (back, front) = rayon::join(|| read(slowest..entries.len()), || read(0..slowest));
                front.into_iter().chain(back).reduce(DeviceCode::followed_by).unwrap_or_default()
            } else {
                entries.iter().enumerate().fold(self.reader(), add).code
            };
            join_parts(&mut code.objects, entries);
            DeviceCode { container, ..code }
        });
        outcome.unwrap_or_else(|error| {
            let mut code = DeviceCode::default();
            code.record(None, &error);
            code
        })
    }

    fn reader(self) -> Reader<'a> {
        let code = DeviceCode { names: Names::borrowing_from(self.file), ..DeviceCode::default() };
        Reader { code, form: self.form, metadata: metadata::Memo::default() }
    }
}

/// Makes one code object of the pieces for each target, as the link still to come will.
fn join_parts(objects: &mut Vec<CodeObject>, entries: &[Entry]) {
    let mut positions: HashMap<&Target, usize> = HashMap::default();
    for (object, entry) in std::mem::take(objects).into_iter().zip(entries) {
        let position = if entry.is_part {
            *positions.entry(&entry.target).or_insert(objects.len())
        } else {
            objects.len()
        };
        match objects.get_mut(position) {
            Some(whole) => {
                whole.format = whole.format.and(object.format);
                whole.size = whole.size.saturating_add(object.size);
                whole.kernels.extend(object.kernels);
                whole.variables.extend(object.variables);
            }
            None => objects.push(object),
        }
    }
}

/// What the format readers fill in.
struct Reader<'a> {
    code: DeviceCode<'a>,
    form: Form,
    metadata: metadata::Memo,
}

impl Reader<'_> {
    fn add(&mut self, index: usize, entry: &Entry, inflater: &Inflater) {
        let mut object = CodeObject::unread(entry.target.clone(), index, entry.block.size());
        let outcome = match entry.unsupported {
            Some(reason) => Err(Refusal(reason.into()).into()),
            None => inflater.with(entry.block, |bytes| self.read_object(bytes, &mut object)).flatten(),
        };
        match outcome {
            Ok(format) => object.format = Some(format),
            Err(error) => self.code.record(Some(&entry.target), &error),
        }
        self.code.objects.push(object);
    }

    fn read_object(&mut self, bytes: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
        let for_nvidia = object.target.capability();
        match elf::machine(bytes) {
            Some(object::elf::EM_AMDGPU) if for_nvidia.is_none() => amdgpu::read(self, bytes, object),
            Some(object::elf::EM_CUDA) if for_nvidia.is_some() => cubin::read(self, bytes, object),
            Some(machine) => bail!("it is an ELF file for another kind of processor (machine {})", machine.0),
            None if bitstream::is_bitcode(bytes) => {
                if self.form == Form::Linked && !object.target.is_spirv() {
                    let text = "the fat binary holds LLVM bitcode, which no runtime can load";
                    self.code.defects.push(Defect::new(DefectKind::Unlinked, Some(&object.target), text));
                }
                bitcode::read(self, bytes, object)
            }
            None if spirv::is_module(bytes) => spirv::read(self, bytes, object),
            None if for_nvidia.is_some_and(|capability| capability.ptx) => ptx::read(self, bytes, object),
            None if bytes.is_empty() => bail!("its entry in the fat binary is empty"),
            // The bundler also bundles assembly and preprocessed source, for -S and -E.
            None if self.form == Form::DeviceOnly && str::from_utf8(bytes).is_ok() && !bytes.contains(&0) => {
                bail!(Refusal("it is text, not compiled code".into()))
            }
            None => bail!(
                "it starts with \"{}\", which is no code object",
                bytes[..bytes.len().min(8)].escape_ascii()
            ),
        }
    }

    /// AddressSanitizer puts a red zone behind each variable, and the symbol's size includes it.
    fn forget_padded_sizes(&self, object: &mut CodeObject, symbol_names: &[u8]) {
        if object.variables.iter().any(|variable| self.code.is_users(variable))
            && bytes::contains(symbol_names, b"_asan_")
        {
            object.variables.iter_mut().for_each(|variable| variable.size = None);
        }
    }

    /// Records something that makes the loader refuse a code object that can still be read.
    fn refuse(&mut self, object: &CodeObject, text: String) {
        self.code.defects.push(Defect::new(DefectKind::Damaged, Some(&object.target), text));
    }
}
