//! SPIR-V modules: kernels are entry points, and variables are those with a linkage name.

use anyhow::{Context, Result};
use foldhash::HashMap;

use super::{Reader, generated};
use crate::bytes;
use crate::model::{Body, CodeFormat, CodeObject, Kernel, Variable};

const MAGIC: u32 = 0x0723_0203;
const HEADER_SIZE: usize = 20;

const NAME: u32 = 5;
const ENTRY_POINT: u32 = 15;
const FUNCTION: u32 = 54;
const VARIABLE: u32 = 59;
const DECORATE: u32 = 71;
const UNTYPED_VARIABLE: u32 = 4418;

const LINKAGE_ATTRIBUTES: u32 = 41;
const IMPORT: u32 = 1;

pub fn is_module(data: &[u8]) -> bool {
    bytes::u32_at(data, 0) == Some(MAGIC)
}

pub fn read(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Result<CodeFormat> {
    declarations(reader, data, object).context("the SPIR-V module is cut short or corrupt")?;
    Ok(CodeFormat::Spirv)
}

fn declarations(reader: &mut Reader, data: &[u8], object: &mut CodeObject) -> Option<()> {
    // By result ID: the name, and whether the module keeps it to itself.
    let mut names: HashMap<u32, (&[u8], bool)> = HashMap::default();
    let mut rest = data.get(HEADER_SIZE..)?;
    let mut in_functions = false;
    while !rest.is_empty() {
        let (opcode, words) = (bytes::u16_at(rest, 0)?, bytes::u16_at(rest, 2)?);
        let instruction = rest.split_off(..4 * usize::from(words)).filter(|words| !words.is_empty())?;
        let word = |index: u64| bytes::u32_at(instruction, 4 * index);
        match u32::from(opcode) {
            ENTRY_POINT => {
                let name = reader.code.names.intern(bytes::c_string(instruction, 12)?);
                object.kernels.push(Kernel { name, body: Body::Unknown, ..Kernel::default() });
            }
            NAME => drop(names.insert(word(1)?, (bytes::c_string(instruction, 8)?, true))),
            DECORATE if word(2)? == LINKAGE_ATTRIBUTES => match word(u64::from(words) - 1)? {
                IMPORT => drop(names.remove(&word(1)?)),
                _ => drop(names.insert(word(1)?, (bytes::c_string(instruction, 12)?, false))),
            },
            VARIABLE | UNTYPED_VARIABLE if !in_functions => {
                if let Some(&(name, local)) = names.get(&word(2)?) {
                    object.variables.push(Variable {
                        name: reader.code.names.intern(name),
                        size: None,
                        generated: generated::by_clang(name),
                        local,
                    });
                }
            }
            FUNCTION => in_functions = true,
            _ => {}
        }
    }
    Some(())
}
