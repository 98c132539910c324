//! Makes modules of the device code that lies in a host file's data.

use foldhash::HashSet;

use super::FileReader;
use super::read_ahead::ReadAhead;
use crate::bytes;
use crate::fatbin::{Embedded, Stored};
use crate::gap::GapKind;
use crate::host::Image;
use crate::model::{DeviceCode, Flaw, Form, Loading, Module, Runtime};
use crate::register::{Wrapper, Wrappers};
use crate::scan::Scanned;
use crate::scan::locate::Located;

impl<'a> FileReader<'_, 'a> {
    /// Adds what no module has claimed yet, and gives the number of new modules.
    pub(super) fn add_embedded(&self, found: Vec<Embedded<'a>>, scanned: &mut Scanned<'_, 'a>) -> usize {
        if found.is_empty() {
            return 0;
        }
        let claimed: HashSet<usize> = scanned.stored.iter().flat_map(Stored::starts).collect();
        let unclaimed = found.into_iter().filter(|code| !claimed.contains(&code.bytes.as_ptr().addr()));
        let located = unclaimed.map(|code| Located::new(code.runtime, code.stored)).collect();
        // The program may well link or compile it before it loads it, as it may a file's code.
        let mut modules =
            self.read_modules(located, Form::DeviceOnly, Loading::OnRequest, ReadAhead::default());
        modules.retain(|(module, _)| !is_a_near_miss(&module.device));
        modules.iter_mut().for_each(|(module, _)| excuse_old_formats(module));
        let count = modules.len();
        scanned.append(modules);
        count
    }
}

/// Its headers held, but nothing behind them is code.
fn is_a_near_miss(device: &DeviceCode) -> bool {
    let unreadable = device.defects.iter().filter(|defect| matches!(defect.flaw, Flaw::Unreadable { .. }));
    unreadable.count() >= device.objects.len() && device.gaps.is_empty()
}

/// ROCm's own runtime keeps code objects of version 2 for its oldest GPUs. No name is looked up
/// in embedded code, and their targets are known, so nothing about them stays unjudged.
fn excuse_old_formats(module: &mut Module) {
    match module.runtime {
        Runtime::Hip => module.device.gaps.retain(|gap| gap.kind != GapKind::Format),
        // An entry of an unknown kind may serve any GPU.
        Runtime::Cuda | Runtime::OpenMp => {}
    }
}

/// The wrappers that point at embedded code. A file that has its runtime linked in and its
/// sections renamed gives no other sign that it registers anything.
pub fn wrappers_of(found: &[Embedded], image: &Image) -> Wrappers {
    if found.is_empty() {
        return Wrappers::default();
    }
    let starts: HashSet<usize> = found.iter().map(|code| code.bytes.as_ptr().addr()).collect();
    let mut wrappers = Wrappers::search(image, &data_between(found, image));
    let code_of = |wrapper: &Wrapper| image.stored(wrapper.pointee.address()?);
    wrappers
        .sound
        .retain(|wrapper| code_of(wrapper).is_some_and(|code| starts.contains(&code.as_ptr().addr())));
    wrappers
}

/// The file's data without the code in it. `found` is in the order of the data areas.
fn data_between<'a>(found: &[Embedded], image: &Image<'a>) -> Vec<&'a [u8]> {
    let (mut between, mut found) = (Vec::new(), found.iter().peekable());
    for area in image.data_areas() {
        let mut end = 0;
        while let Some(start) = found.peek().and_then(|code| bytes::offset_in(area, code.bytes)) {
            between.extend(area.get(end..start));
            end = found.next().map_or(end, |code| start + code.bytes.len());
        }
        between.push(&area[end..]);
    }
    between
}
