//! What is kept of one file.

use std::sync::Arc;

use super::Sketch;
use crate::gap::Gap;
use crate::gpu::{Target, Vendor};
use crate::inflate::Codec;
use crate::input::{Format, Origin, Package};
use crate::model::{CodeFormat, Container, Defect, Form, Linkage, Loading, Module, Runtime};
use crate::scan::Scanned;
use crate::text;
use crate::text::path::{file_name, folder_of};

pub struct File {
    pub origin: Origin,
    pub package: Option<Arc<Package>>,
    pub form: Form,
    /// It is device code itself, not an object file or library that holds some.
    pub is_device_file: bool,
    pub modules: Vec<ModuleFacts>,
    /// How many of each it registers.
    pub kernels: usize,
    pub variables: usize,
    pub kernels_with_host_layout: usize,
    pub sketch: Sketch,
    pub linkage: Linkage,
    pub has_sycl: bool,
    /// Those of its modules too.
    pub gaps: Vec<Gap>,
    pub notes: Vec<String>,
}

pub struct ModuleFacts {
    pub runtime: Runtime,
    pub loading: Loading,
    pub container: Container,
    pub code: Vec<Code>,
    pub defects: Vec<Defect>,
    /// It may have been built for more targets than `code` shows.
    pub is_incomplete: bool,
    /// How many kernels it registers, or if none, defines.
    pub kernels: usize,
    /// The name of one, by which a reader can tell the module.
    pub sample: Option<Box<str>>,
}

/// One code object.
pub struct Code {
    pub target: Target,
    pub format: Option<CodeFormat>,
    pub codec: Option<Codec>,
    pub inflated_bytes: u64,
    /// Its share of the bytes in the file.
    pub stored_bytes: u64,
    pub kernels: usize,
    pub variables: usize,
}

impl File {
    pub(super) fn without_code(origin: Origin, gaps: Vec<Gap>) -> Self {
        Self {
            origin,
            package: None,
            form: Form::Linked,
            is_device_file: false,
            modules: Vec::new(),
            kernels: 0,
            variables: 0,
            kernels_with_host_layout: 0,
            sketch: Sketch::default(),
            linkage: Linkage::default(),
            has_sycl: false,
            gaps,
            notes: Vec::new(),
        }
    }

    pub(super) fn of(scanned: &Scanned) -> Self {
        let binary = &scanned.binary;
        let mut gaps = binary.gaps.clone();
        for (index, module) in binary.modules.iter().enumerate() {
            gaps.extend(module.device.gaps.iter().map(|gap| Gap { module: Some(index), ..gap.clone() }));
        }
        let registrations = || binary.modules.iter().flat_map(|module| &module.registrations);
        let kernels = || registrations().filter(|registration| registration.is_kernel());
        let sized = kernels().filter_map(|kernel| kernel.host_parameters.as_ref());
        let is_device_file = Format::of(scanned.file) != Some(Format::Host);
        let mut modules: Vec<ModuleFacts> = binary.modules.iter().map(ModuleFacts::of).collect();
        if binary.form == Form::DeviceOnly && !is_device_file {
            // What is left of an empty device link, or waits for one, is loaded by nobody.
            modules.iter_mut().for_each(|module| module.loading = Loading::Idle);
        }
        Self {
            form: binary.form,
            is_device_file,
            modules,
            kernels: kernels().count(),
            variables: registrations().count() - kernels().count(),
            kernels_with_host_layout: sized.filter(|parameters| parameters.complete).count(),
            sketch: Sketch::of(kernels().map(|kernel| kernel.name)),
            linkage: binary.linkage.clone(),
            has_sycl: binary.has_sycl,
            notes: binary.notes.clone(),
            ..Self::without_code(scanned.origin.clone(), gaps)
        }
    }

    /// Sorted, each once.
    pub fn targets(&self) -> Vec<Target> {
        Target::sorted(self.modules.iter().flat_map(ModuleFacts::targets))
    }

    /// The last part of its path.
    pub fn name(&self) -> &str {
        file_name(&self.origin.path)
    }

    /// For device code in a file of its own: the folder that it is judged with, as reports show it
    /// and as it is installed. A folder for one GPU counts as the folder above it.
    pub fn loose_folder(&self) -> Option<(&str, &str)> {
        let is_loose = self.is_device_file && self.static_library().is_none() && self.gaps.is_empty();
        is_loose.then(|| (family_folder(&self.origin.path), family_folder(&self.origin.installed)))
    }

    /// The static library that it is a member of.
    pub fn static_library(&self) -> Option<&str> {
        let (container, _) = self.origin.path.rsplit_once('!')?;
        let (_, extension) = container.rsplit_once('.')?;
        ["a", "lib"].iter().any(|known| extension.eq_ignore_ascii_case(known)).then_some(container)
    }
}

fn family_folder(path: &str) -> &str {
    let names_a_gpu = |folder: &str| {
        let words = file_name(folder).replace("sm_", "sm");
        words.split(['-', '_', '.']).any(|word| {
            let number = word.strip_prefix("gfx").or(word.strip_prefix("sm"));
            number.is_some_and(|number| number.starts_with(|c: char| c.is_ascii_digit()))
        })
    };
    let folder = folder_of(path);
    let is_an_archive = path[folder.len()..].starts_with('!');
    if names_a_gpu(folder) && !is_an_archive { folder_of(folder) } else { folder }
}

impl ModuleFacts {
    fn of(module: &Module) -> Self {
        let device = &module.device;
        // The parts of a bundle that is compressed as a whole share its bytes by their sizes.
        let inflated: u64 = device.objects.iter().fold(0, |sum, object| sum.saturating_add(object.size));
        let share = |size: u64| {
            let share =
                u128::from(size) * u128::from(device.container.stored_size) / u128::from(inflated.max(1));
            device.container.compressed_version.map(|_| share as u64)
        };
        let code = device.objects.iter().map(|object| Code {
            target: object.target.clone(),
            format: object.format,
            codec: object.codec,
            inflated_bytes: object.size,
            stored_bytes: share(object.size).unwrap_or(object.stored_size),
            kernels: object.kernels.len(),
            variables: object.variables.iter().filter(|variable| device.is_users(variable)).count(),
        });
        let registered = module.registrations.iter().filter(|registration| registration.is_kernel());
        let defined = device.objects.iter().map(|object| &object.kernels).max_by_key(|kernels| kernels.len());
        let (kernels, sample) = match (registered.clone().count(), defined) {
            (0, Some(kernels)) => {
                (kernels.len(), kernels.first().map(|kernel| device.names.get(kernel.name)))
            }
            // Templates from headers have longer names than a source's own kernels, or are markers
            // without parameters.
            (count, _) => (
                count,
                registered.map(|kernel| kernel.name).min_by_key(|name| (name.ends_with(b"Evv"), name.len())),
            ),
        };
        Self {
            runtime: module.runtime,
            loading: module.loading,
            container: device.container.clone(),
            code: code.collect(),
            defects: device.defects.clone(),
            is_incomplete: device.is_incomplete(),
            kernels,
            sample: sample.map(|name| text::lossy(name).into()),
        }
    }

    pub fn targets(&self) -> impl Iterator<Item = &Target> + Clone {
        self.code.iter().map(|code| &code.target)
    }

    pub fn is_for(&self, vendor: Vendor) -> bool {
        self.runtime.is_for(vendor, self.targets())
    }

    /// The code object that a GPU in this mode loads.
    pub fn chosen_by(&self, mode: &Target) -> Option<&Code> {
        crate::gpu::choose(mode, self.targets()).map(|index| &self.code[index])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_static_library_is_known_in_either_letter_case() {
        for (path, library) in
            [("x.whl!libk.a!k.o", Some("x.whl!libk.a")), ("K.LIB!K.OBJ", Some("K.LIB")), ("x.whl!k.o", None)]
        {
            let file = File::without_code(Origin { path: path.into(), ..Origin::default() }, Vec::new());
            assert_eq!(file.static_library(), library);
        }
    }
}
