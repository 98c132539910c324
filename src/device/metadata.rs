//! The kernel list in an AMDGPU code object's MessagePack note.
//!
//! Argument lists are most of the note's bytes, and they repeat: between neighbouring kernels,
//! and between targets. No MessagePack value is the start of another, so a list that starts with
//! the bytes of a known one is that one, and comparing is far faster than parsing.

use foldhash::fast::RandomState;
use indexmap::IndexMap;

use super::thread_count;
use crate::model::{Argument, DeviceCode, Kernel, LayoutId, Layouts};
use crate::msgpack::{Cursor, Malformed, Parsed};

/// What a kernel's `.args` tell.
#[derive(Clone, Copy)]
struct ArgumentList {
    layout: LayoutId,
    uses_hostcall: bool,
}

/// What earlier code objects of a module have shown.
#[derive(Default)]
pub struct Memo {
    lists: IndexMap<Box<[u8]>, ArgumentList, RandomState>,
    /// For each name, the list that came after its kernel. `.args` precedes `.name` in the note,
    /// so a kernel's own name cannot serve. Position 0 stands for the start of the note.
    followers: Vec<u32>,
    latest: usize,
    arguments: Vec<Argument>,
}

impl Memo {
    fn argument_list(
        &mut self,
        cursor: &mut Cursor,
        after: usize,
        layouts: &mut Layouts,
    ) -> Parsed<ArgumentList> {
        self.followers.resize(self.followers.len().max(after + 1), 0);
        let fits = |index: &usize| {
            self.lists.get_index(*index).is_some_and(|(list, _)| cursor.rest.starts_with(list))
        };
        self.latest = match [self.followers[after] as usize, self.latest].into_iter().find(fits) {
            Some(index) => index,
            None => self.parse(*cursor, layouts)?,
        };
        self.followers[after] = self.latest as u32;
        let (list, told) = self.lists.get_index(self.latest).ok_or(Malformed)?;
        cursor.rest = &cursor.rest[list.len()..];
        Ok(*told)
    }

    fn parse(&mut self, start: Cursor, layouts: &mut Layouts) -> Parsed<usize> {
        let mut cursor = start;
        let mut uses_hostcall = false;
        self.arguments.clear();
        cursor.array(|item| {
            let (mut argument, mut hidden) = (Argument { offset: None, size: 0 }, false);
            item.map(|key, value| match key {
                b".offset" => value.unsigned().map(|offset| argument.offset = Some(offset)),
                b".size" => value.unsigned().map(|size| argument.size = size),
                b".value_kind" => value.text().map(|kind| {
                    hidden = kind.starts_with(b"hidden_");
                    uses_hostcall |= kind == b"hidden_hostcall_buffer";
                }),
                _ => value.skip(),
            })?;
            self.arguments.extend((!hidden).then_some(argument));
            Ok(())
        })?;
        let list = &start.rest[..start.rest.len() - cursor.rest.len()];
        let known = self.lists.get_index_of(list);
        Ok(known.unwrap_or_else(|| {
            let told = ArgumentList { layout: layouts.intern(&self.arguments), uses_hostcall };
            self.lists.insert_full(list.into(), told).0
        }))
    }
}

/// Calls `found` with each kernel and the name of its descriptor symbol.
pub fn read<'n>(
    note: &'n [u8],
    code: &mut DeviceCode,
    memo: &mut Memo,
    mut found: impl FnMut(&DeviceCode, Kernel, &'n [u8]),
) -> Parsed<()> {
    let mut after = 0;
    let mut read_kernel = |item: &mut Cursor<'n>| {
        let (mut kernel, mut name, mut symbol) = (Kernel::default(), None, None);
        item.map(|key, value| match key {
            b".args" => memo.argument_list(value, after, &mut code.layouts).map(|list| {
                kernel.layout = Some(list.layout);
                kernel.uses_hostcall = list.uses_hostcall;
            }),
            b".name" => value.text().map(|text| name = Some(text)),
            b".symbol" => value.text().map(|text| symbol = Some(text)),
            b".vgpr_count" => {
                value.unsigned().map(|count: u64| kernel.registers = count.try_into().unwrap_or(u16::MAX))
            }
            b".private_segment_fixed_size" => {
                value.unsigned().map(|size: u64| kernel.scratch = size.try_into().unwrap_or(u32::MAX))
            }
            b".group_segment_fixed_size" => {
                value.unsigned().map(|size: u64| kernel.shared_memory = size.try_into().unwrap_or(u32::MAX))
            }
            b".max_flat_workgroup_size" => {
                value.unsigned().map(|count| kernel.most_threads = thread_count([count]))
            }
            b".wavefront_size" => value.unsigned().map(|lanes| kernel.wave_size = lanes),
            _ => value.skip(),
        })?;
        kernel.name = code.names.intern(name.ok_or(Malformed)?);
        kernel.layout = kernel.layout.or_else(|| Some(code.layouts.intern(&[])));
        after = kernel.name as usize + 1;
        found(code, kernel, symbol.ok_or(Malformed)?);
        Ok(())
    };
    Cursor::new(note)
        .map(|key, value| if key == b"amdhsa.kernels" { value.array(&mut read_kernel) } else { value.skip() })
}
