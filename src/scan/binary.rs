//! Puts one file's host half and device half together.
//!
//! A host file can hold device code in three ways, and [`FileReader::host`] takes them in turn:
//! modules that it registers (`registered`), sections of device code that nothing registers
//! (`unregistered`), and code that it keeps as plain data (`embedded`).

mod embedded;
mod modules;
mod read_ahead;
mod registered;
mod unregistered;

use anyhow::{Result, ensure};

use super::Scanned;
use super::locate::{self, Located, Surroundings};
use super::split::Opened;
use crate::fatbin::kpack::{Index, Marker};
use crate::fatbin::{self, Stored};
use crate::gap::{Gap, GapKind};
use crate::host::Image;
use crate::inflate::Inflater;
use crate::input::{Origin, StaticLibrary};
use crate::model::{Binary, Form, Loading, Runtime};
use crate::register::{self, HostModule, Wrappers};
use crate::settings::Settings;
use crate::{bytes, debug};
use read_ahead::ReadAhead;

pub struct FileReader<'s, 'a> {
    pub origin: &'s Origin,
    pub file: &'a [u8],
    pub settings: &'s Settings,
    pub debug_files: &'s debug::DebugInputs,
    pub inflater: &'s Inflater,
}

pub enum Outcome<'s, 'a> {
    NoGpuCode,
    /// It must be read again once its kpack archives have been looked for.
    Split(Vec<Marker>),
    Read(Box<Scanned<'s, 'a>>),
}

impl<'s, 'a> FileReader<'s, 'a> {
    /// An executable, a library or an object file. `library` is the static library that it is a
    /// member of, and `archives` are its kpack archives, once they have been looked for.
    pub fn host(
        &self,
        library: Option<&'a StaticLibrary<'a>>,
        archives: Option<&[Opened<'a>]>,
    ) -> Result<Outcome<'s, 'a>> {
        let mut image = Image::open(self.file)?;
        refuse_gcc_lto(&image)?;
        let (areas, is_likely) = (image.data_areas(), image.may_hold_gpu_code() || fatbin::has_sycl(&image));
        let search = || fatbin::embedded(&areas);
        let (loaded, searched) =
            if is_likely { rayon::join(|| image.load(), search) } else { (Ok(()), search()) };
        loaded?;
        let (embedded, unsearched) = match searched {
            Ok(embedded) => (embedded, None),
            Err(gap) => (Vec::new(), Some(gap)),
        };
        if !is_likely {
            if embedded.is_empty() && unsearched.is_none() {
                return Ok(Outcome::NoGpuCode);
            }
            image.load()?;
        }

        let mut wrappers = Wrappers::find(&image);
        if wrappers.sound.is_empty() && wrappers.broken.is_empty() {
            wrappers = embedded::wrappers_of(&embedded, &image);
        }
        let expected = register::expected(&image, &wrappers);
        let markers = kpack_markers(&image, &expected);
        if archives.is_none() && !markers.is_empty() {
            return Ok(Outcome::Split(markers));
        }

        let around = Surroundings {
            image: &image,
            library,
            archives: archives.unwrap_or_default(),
            embedded: &embedded,
        };
        let mut scanned = self.registered(around, &wrappers, &expected);
        if scanned.binary.modules.is_empty() {
            self.add_unregistered(&image, &mut scanned);
        }
        let has_sycl = is_likely && fatbin::has_sycl(&image);
        if self.add_embedded(embedded, &mut scanned) > 0 || has_sycl {
            scanned.binary.form = form_of(&image);
        }
        scanned.binary.has_sycl = has_sycl;
        scanned.binary.gaps.extend(unsearched);

        let Binary { modules, gaps, notes, .. } = &scanned.binary;
        let has_nothing = modules.is_empty() && gaps.is_empty() && notes.is_empty() && !has_sycl;
        Ok(if has_nothing { Outcome::NoGpuCode } else { Outcome::Read(Box::new(scanned)) })
    }

    /// A file of fat binaries, code objects or PTX.
    pub fn device_code(&self) -> Scanned<'s, 'a> {
        let runtime = fatbin::runtime_of(self.file).unwrap_or(Runtime::Hip);
        let mut found = fatbin::concatenated(self.file);
        // Tools append signatures and padding to such files, and the runtime never looks there.
        found.retain(|stored| match stored {
            Stored::FatBinary(data) => fatbin::runtime_of(data).is_some() || fatbin::holds_a_fat_binary(data),
            _ => true,
        });
        let mut scanned = self.without_host(found.into_iter().map(|stored| Located::new(runtime, stored)));
        // With -flto and -fgpu-rdc an object file is a bundle that holds the host half too.
        if self.file.starts_with(b"__CLANG")
            && let Err(error) = self.host_bitcode()
        {
            scanned.binary.gaps.push(Gap::of(&error));
        }
        scanned
    }

    /// Fails if the file holds host bitcode that registers GPU code, which only a link turns into calls.
    pub fn host_bitcode(&self) -> Result<()> {
        ensure!(
            !mentions_any(self.file, &["RegisterFatBinary", ".offloading.entry", ".omp_offloading.entry"]),
            Gap::new(GapKind::NotLinked, "its host half is LLVM bitcode for link-time optimization")
        );
        Ok(())
    }

    /// A kpack archive that no binary among the inputs uses.
    pub fn archive(&self) -> Result<Scanned<'s, 'a>> {
        let located = match Index::parse(self.file) {
            Ok(index) => (index.keys())
                .map(|key| Located::new(Runtime::Hip, Stored::Entries(index.entries(key, self.file))))
                .collect(),
            Err(error) => {
                vec![Located::failed(Runtime::Hip, error.context("the kpack archive cannot be read"))]
            }
        };
        Ok(self.without_host(located.into_iter().map(|located| Located { split: true, ..located })))
    }

    fn without_host(&self, located: impl Iterator<Item = Located<'a>>) -> Scanned<'s, 'a> {
        let mut scanned = self.without_modules(Form::DeviceOnly);
        let located = located.collect();
        scanned.append(self.read_modules(
            located,
            Form::DeviceOnly,
            Loading::OnRequest,
            ReadAhead::default(),
        ));
        scanned
    }
}

fn form_of(image: &Image) -> Form {
    if image.is_linked() { Form::Linked } else { Form::Object }
}

fn kpack_markers(image: &Image, modules: &[HostModule]) -> Vec<Marker> {
    let mut markers: Vec<Marker> =
        modules.iter().filter_map(|module| locate::marker(image, module)?.ok()).collect();
    markers.dedup();
    markers
}

/// With `-flto` GCC keeps even the fat binary in its own compressed form until the link. Only the
/// symbols can be read, unless `-ffat-lto-objects` has added the ordinary sections.
fn refuse_gcc_lto(image: &Image) -> Result<()> {
    let registers = |symbols: &[u8]| mentions_any(symbols, &["RegisterFatBinary", "RegisterLinkedBinary"]);
    ensure!(
        !image.sections_named(".gnu.lto_.symtab").any(|section| registers(section.bytes))
            || image.may_hold_gpu_code(),
        Gap::new(GapKind::NotLinked, "its host half is GCC's bytecode for link-time optimization")
    );
    Ok(())
}

fn mentions_any(data: &[u8], names: &[&str]) -> bool {
    names.iter().any(|name| bytes::contains(data, name.as_bytes()))
}
