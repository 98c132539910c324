//! Reads code objects into the kernels and variables that a runtime would find in them.

mod amdgpu;
mod bitcode;
mod bitcodes;
mod bitstream;
mod body;
mod cubin;
pub mod digest;
mod elf;
mod generated;
mod lines;
mod metadata;
mod ptx;
mod spirv;
#[cfg(test)]
mod tests;

use anyhow::{Result, bail};

use crate::gap::{Gap, GapKind};
use crate::gpu::{Target, Vendor};
use crate::inflate::{Inflater, Packed};
use crate::model::{CodeFormat, CodeObject, Defect, DeviceCode, Extent, Flaw, Form, Names, Runtime};
pub use bitcode::is_for_a_gpu as is_gpu_bitcode;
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
    let target = match runtime_of(data)?.vendor()? {
        Vendor::Amd => amdgpu::target(data)?,
        Vendor::Nvidia => cubin::target(data)?,
    };
    Some((target, DeviceElf::parse(data).map_or(data, |object| object.without_trailer())))
}

/// The format of an entry whose target says that it holds no names that can be read.
pub fn nameless_format(target: &Target) -> Option<CodeFormat> {
    match target.as_str().split_once('_')?.0 {
        "lto" => Some(CodeFormat::LtoIr),
        "tile" => Some(CodeFormat::TileIr),
        _ => None,
    }
}

/// All that the target of an entry in a CUDA container says of its format.
pub fn unread_format(target: &Target) -> CodeFormat {
    if target.compiles_at_load() {
        CodeFormat::Ptx { version: None }
    } else {
        CodeFormat::Cubin { toolkit: None }
    }
}

/// AddressSanitizer puts a red zone behind each variable, and the symbol's size includes it.
fn forget_padded_sizes(object: &mut CodeObject) {
    object.variables.iter_mut().for_each(|variable| variable.size = None);
}

/// A launch bound as the model holds it. A block has at most 1,024 threads, so nothing is lost.
fn thread_count(dimensions: impl IntoIterator<Item = u64>) -> u16 {
    dimensions.into_iter().fold(1, u64::saturating_mul).try_into().unwrap_or(u16::MAX)
}

/// What the format readers fill in.
pub struct Reader<'a> {
    pub code: DeviceCode<'a>,
    form: Form,
    metadata: metadata::Memo,
}

impl<'a> Reader<'a> {
    /// Names are borrowed from `file` where they lie in it.
    pub fn new(file: &'a [u8], form: Form) -> Self {
        let code = DeviceCode { names: Names::borrowing_from(file), ..DeviceCode::default() };
        Self { code, form, metadata: metadata::Memo::default() }
    }

    /// Inflates no more of the block than it has to, unless `wanted` is all of it.
    pub fn read_block(
        &mut self,
        inflater: &Inflater,
        block: Packed,
        wanted: Extent,
        object: &mut CodeObject,
    ) -> Result<CodeFormat> {
        let is_cubin = object.target.capability().is_some_and(|capability| !capability.ptx);
        if is_cubin
            && wanted < Extent::Whole
            && let Some(format) = inflater.in_steps(block, |stream| cubin::read_front(self, stream, object))
        {
            return Ok(format);
        }
        inflater.with(block, |bytes| self.read_object(bytes, object))?
    }

    fn read_object(&mut self, bytes: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
        let for_nvidia = object.target.capability();
        match elf::machine(bytes) {
            Some(object::elf::EM_AMDGPU) if for_nvidia.is_none() => amdgpu::read(self, bytes, object),
            Some(object::elf::EM_CUDA) if for_nvidia.is_some() => cubin::read(self, bytes, object),
            Some(machine) => bail!("it is an ELF file for another kind of processor (machine {})", machine.0),
            None if bitstream::is_bitcode(bytes) => {
                if self.form == Form::Linked && !object.target.is_spirv() {
                    self.refuse(object, Flaw::Bitcode);
                }
                bitcode::read(self, bytes, object)
            }
            None if spirv::is_module(bytes) => spirv::read(self, bytes, object),
            None if for_nvidia.is_some_and(|capability| capability.ptx) => ptx::read(self, bytes, object),
            None if bytes.is_empty() => bail!("its entry in the fat binary is empty"),
            // The bundler also bundles assembly and preprocessed source, for -S and -E.
            None if self.form == Form::DeviceOnly && str::from_utf8(bytes).is_ok() && !bytes.contains(&0) => {
                bail!(Gap::new(GapKind::Format, "it is text, not compiled code"))
            }
            None => bail!(
                "it starts with \"{}\", which is no code object",
                bytes[..bytes.len().min(8)].escape_ascii()
            ),
        }
    }

    /// Records something that makes the loader refuse a code object that can still be read.
    fn refuse(&mut self, object: &CodeObject, flaw: Flaw) {
        self.code.defects.push(Defect::new(Some(&object.target), flaw));
    }
}
