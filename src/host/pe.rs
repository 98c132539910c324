//! PE images: DLLs and EXEs.

use anyhow::{Context, Result};
use object::read::pe::{Import, ImportThunkList, PeFile64};
use object::{LittleEndian as LE, Object, ObjectSegment, pe};

use super::{Image, Region};

pub fn imports_the_runtime(image: &Image) -> bool {
    let slots = PeFile64::parse(image.data).and_then(|file| import_slots(&file));
    slots.is_ok_and(|slots| slots.iter().any(|(_, name)| name.ends_with(b"RegisterFatBinary")))
}

pub fn load(image: &mut Image) -> Result<()> {
    let file = PeFile64::parse(image.data)?;
    let base = file.relative_address_base();
    for segment in file.segments() {
        image.regions.push(Region {
            address: segment.address(),
            size: segment.size(),
            bytes: segment.data()?,
            writable: segment.permissions().writable(),
            executable: segment.permissions().executable(),
            relocated: None,
        });
    }
    let imports = import_slots(&file).context("cannot read its import table")?.into_iter();
    image
        .pointers
        .list(imports.map(|(slot, name)| (base.wrapping_add(slot), image.imports.add(name))).collect());
    image.sort_regions();
    let mut slots = pointer_slots(image, &file).context("cannot read its base relocations")?;
    slots.sort();
    let targets = slots.into_iter().filter_map(|slot| image.pointer(slot));
    image.initializers = targets.filter(|target| image.code(*target).is_some()).collect();
    Ok(())
}

/// The relative address and name of each import address table slot, delay-loaded ones too.
fn import_slots<'a>(file: &PeFile64<'a>) -> object::Result<Vec<(u64, &'a [u8])>> {
    let mut slots = Vec::new();
    // Descriptors can share one list of thunks; a real file has one thunk for each slot.
    let most = file.data().len() / 8;
    let mut add = |first: u32,
                   mut thunks: ImportThunkList,
                   import: &dyn Fn(pe::ImageThunkData64) -> object::Result<Import<'a>>| {
        let mut slot = u64::from(first);
        while let Some(thunk) = thunks.next::<pe::ImageNtHeaders64>()?.filter(|_| slots.len() < most) {
            slots.push((slot, if let Import::Name(_, name) = import(thunk)? { name } else { &[][..] }));
            slot += 8;
        }
        Ok(())
    };
    if let Some(table) = file.import_table()? {
        for descriptor in table.descriptors()? {
            let descriptor = descriptor?;
            let (first, original) = (descriptor.first_thunk.get(LE), descriptor.original_first_thunk.get(LE));
            let thunks = table.thunks(if original == 0 { first } else { original })?;
            add(first, thunks, &|thunk| table.import::<pe::ImageNtHeaders64>(thunk))?;
        }
    }
    if let Some(table) = file.delay_load_import_table()? {
        for descriptor in table.descriptors()? {
            let descriptor = descriptor?;
            let thunks = table.thunks(descriptor.import_name_table_rva.get(LE))?;
            let first = descriptor.import_address_table_rva.get(LE);
            add(first, thunks, &|thunk| table.import::<pe::ImageNtHeaders64>(thunk))?;
        }
    }
    Ok(slots)
}

/// Where the image holds pointers. The initializer table has no directory entry, so any of them
/// may belong to it.
fn pointer_slots(image: &Image, file: &PeFile64) -> object::Result<Vec<u64>> {
    let Some(blocks) = file.data_directories().relocation_blocks(image.data, &file.section_table())? else {
        // An EXE linked with /FIXED has no relocations; linkers put the table in these sections.
        let sections = image.sections_named(".rdata").chain(image.sections_named(".CRT"));
        let words = |section: &super::Section| (section.address..).step_by(8).take(section.bytes.len() / 8);
        return Ok(sections.filter(|section| section.address < 1 << 63).flat_map(words).collect());
    };
    let mut slots = Vec::new();
    for block in blocks {
        let pointers = block?.filter(|entry| entry.typ == pe::IMAGE_REL_BASED_DIR64);
        slots.extend(
            pointers.map(|entry| file.relative_address_base().wrapping_add(entry.virtual_address.into())),
        );
    }
    Ok(slots)
}
