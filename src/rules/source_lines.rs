//! Where the kernels that findings name are defined.

use foldhash::{HashMap, HashSet};

use super::Observation;
use crate::device;
use crate::gpu::Target;
use crate::model::Binary;
use crate::scan::Scanned;

/// Line tables are read only for the kernels that findings name.
pub fn add_source_lines(scanned: &Scanned, observations: &mut [Observation]) {
    let mut wanted: HashMap<(usize, usize), Vec<usize>> = HashMap::default();
    for (index, observation) in observations.iter().enumerate() {
        if let Some(place) = entry_with_lines(&scanned.binary, observation) {
            wanted.entry(place).or_default().push(index);
        }
    }
    for module in wanted.keys().map(|(module, _)| *module).collect::<HashSet<usize>>() {
        // The module has been read once already, and a location is only a courtesy.
        let _ = scanned.code(
            module,
            |entry, _| wanted.contains_key(&(module, entry)),
            |entry, _, bytes| {
                let asking = &wanted[&(module, entry)];
                let names = asking.iter().filter_map(|index| observations[*index].symbol.as_ref());
                let lines = device::kernel_lines(
                    bytes,
                    &names.map(|symbol| symbol.name_on_device().as_bytes()).collect(),
                );
                for index in asking {
                    if let Some(symbol) = &mut observations[*index].symbol {
                        symbol.location = lines.get(symbol.name_on_device().as_bytes()).cloned();
                    }
                }
                Ok(())
            },
        );
    }
}

/// The module and entry of a code object that has the observation's kernel or its twin.
fn entry_with_lines(binary: &Binary, observation: &Observation) -> Option<(usize, usize)> {
    let symbol = observation.symbol.as_ref()?;
    let holders: &[Target] = &symbol.device_targets;
    let mut objects = binary.modules[symbol.module].device.objects.iter();
    Some((
        symbol.module,
        objects.find(|object| object.has_line_table && holders.contains(&object.target))?.entry,
    ))
}
