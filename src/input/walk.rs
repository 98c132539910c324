//! The descent from a file on disk through whatever it holds.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result, bail, ensure};

use super::appended::{self, Appended};
use super::budget::{self, Budget};
use super::exclusion::Exclusion;
use super::folder::Job;
use super::package::Ledger;
use super::{
    Contents, Format, Origin, Visitor, Walked, ar, format, image, pipe, rpm, seven_zip, sif, squashfs,
    stream, tarball, zipped,
};
use crate::gap::{Gap, GapKind};
use crate::settings::Settings;

/// What the descents into all files share.
pub struct Walker<'w> {
    settings: &'w Settings,
    pub visitor: &'w dyn Visitor,
    pub exclusion: Exclusion<'w>,
    ledger: Ledger,
}

/// The descent into one file.
pub struct Walk<'w> {
    walker: &'w Walker<'w>,
    pub visitor: &'w dyn Visitor,
    pub ledger: &'w Ledger,
    pub budget: Budget<'w>,
}

impl<'w> Walker<'w> {
    pub fn new(settings: &'w Settings, visitor: &'w dyn Visitor) -> Self {
        Self { settings, visitor, exclusion: Exclusion::new(&settings.exclude), ledger: Ledger::default() }
    }

    pub fn finish(self, named: &[String], on_disk: &[&Path]) -> Walked {
        Walked { packages: self.ledger.settle(named, on_disk), excluded: self.exclusion.count() }
    }

    pub fn run(&self, origin: &Origin, job: &Job) -> Result<()> {
        match job {
            Job::File(path) => self.read_file(origin, File::open(path).context("cannot open it")?)?,
            Job::Alias(path) => {
                // A failure is reported under the file's own name.
                let head = File::open(path).and_then(|mut file| stream::head(&mut file));
                if head.is_ok_and(|head| Format::of(&head).is_none()) {
                    self.visitor.plain_file(origin);
                }
            }
            Job::Pipe(path) => {
                let pipe = pipe::open(path)?;
                self.descend(origin, None, |walk| stream::read(walk, origin, &mut walk.budget.earn(pipe), 0));
            }
            Job::Image(path, layout) => {
                self.descend(origin, Some(layout.size_in(path)), |walk| {
                    image::read(walk, origin, layout, &|name| image::part_in_folder(path, name), 0)
                });
            }
        }
        Ok(())
    }

    fn read_file(&self, origin: &Origin, mut file: File) -> Result<()> {
        let mut head = [0; format::HEAD];
        // One read gives a regular file's first bytes, and most files need no more than that.
        let length = file.read(&mut head).context("cannot read it")?;
        let head = &head[..length];
        let Some(format) = Format::of(head) else {
            self.descend(origin, None, |walk| {
                stream::plain(walk, origin, head, &mut walk.budget.earn(file), 0)
            });
            return Ok(());
        };
        if let Format::Compressed(_) = format {
            // One pass needs no mapping, for which there may be no room.
            let size = file.metadata().context("cannot read it")?.len();
            self.descend(origin, Some(size), |walk| stream::read(walk, origin, &mut head.chain(file), 0));
            return Ok(());
        }
        let contents = Contents::map(&file).context("cannot map it into memory")?;
        self.descend(origin, Some(contents.len() as u64), |walk| walk.enter(origin, &contents, 0, None));
        Ok(())
    }

    /// `size` is `None` for what is read as a stream.
    pub fn descend(&self, origin: &Origin, size: Option<u64>, work: impl FnOnce(&Walk) -> Result<()>) {
        let budget = Budget::new(self.settings, size);
        let walk = Walk { walker: self, visitor: self.visitor, ledger: &self.ledger, budget };
        self.report(origin, work(&walk));
        // Which members were reached before the budget ran out depends on the threads.
        if let Err(error) = walk.budget.verdict() {
            self.visitor.forget(origin);
            self.report(origin, Err(error.into()));
        }
    }

    pub fn report(&self, origin: &Origin, outcome: Result<()>) {
        if let Err(error) = outcome {
            self.visitor.failure(origin, budget::with_limit_told(error));
        }
    }
}

impl Walk<'_> {
    /// Reads a file whose bytes are all at hand.
    pub fn enter(
        &self,
        origin: &Origin,
        contents: &Contents,
        depth: usize,
        library: Option<&[u8]>,
    ) -> Result<()> {
        let head = &contents[..contents.len().min(format::HEAD)];
        match Format::of(head) {
            None => stream::plain(self, origin, head, &mut &contents[head.len()..], depth),
            Some(format) if format.is_leaf() => {
                self.visitor.file(origin, format, contents, library);
                match appended::to_program(contents).filter(|_| format == Format::Host) {
                    None => Ok(()),
                    Some(Appended::Zip) => {
                        zipped::read(self, &origin.part(false), contents, self.deeper(depth)?)
                    }
                    Some(Appended::Closed(kind)) => Err(closed(kind)),
                    Some(Appended::At(start)) => {
                        let archive = contents.slice(start..contents.len());
                        self.enter(&origin.part(false), &archive, self.deeper(depth)?, None)
                    }
                }
            }
            Some(Format::Ar) => ar::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::Zip) => zipped::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::Rpm) => rpm::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::SevenZip) => seven_zip::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::Squashfs) => squashfs::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::Sif) => sif::read(self, origin, contents, self.deeper(depth)?),
            Some(Format::Tar) => tarball::read_mapped(self, origin, contents, self.deeper(depth)?),
            Some(_) => stream::read(self, origin, &mut contents.reader(), depth),
        }
    }

    /// For a member that lies within a mapping which outlasts it.
    pub fn enter_and_release(&self, origin: &Origin, contents: &Contents, depth: usize) -> Result<()> {
        let outcome = self.enter(origin, contents, depth, None);
        contents.release();
        outcome
    }

    /// Reads one member of `archive` by `work`, unless it is excluded. What goes wrong in there is
    /// the member's failure. Only an exhausted budget is the archive's.
    pub fn member(
        &self,
        archive: &Origin,
        name: &str,
        position: usize,
        work: impl FnOnce(&Origin) -> Result<()>,
    ) -> Result<()> {
        self.budget.count_member()?;
        let member = archive.member(name, position);
        if !self.walker.exclusion.leaves_out_member(&member.path, archive.path.len()) {
            self.report(&member, work(&member));
        }
        Ok(())
    }

    /// A link's target is read under its own name, but a library may look for the link's.
    pub fn link(&self, archive: &Origin, name: &str, position: usize) -> Result<()> {
        self.member(archive, name, position, |link| {
            self.visitor.plain_file(link);
            Ok(())
        })
    }

    /// The depth of what lies in an archive or compression at `depth`.
    pub fn deeper(&self, depth: usize) -> Result<usize> {
        let limit = self.walker.settings.limits.nesting;
        let too_deep =
            || format!("archives are nested more than {limit} deep (raise the limit with --max-nesting)");
        ensure!(depth < limit, Gap::new(GapKind::Limit, too_deep()));
        Ok(depth + 1)
    }

    pub fn report(&self, origin: &Origin, outcome: Result<()>) {
        self.walker.report(origin, outcome);
    }
}

/// The error for an archive that is recognised and cannot be opened.
pub fn closed(kind: &str) -> anyhow::Error {
    Gap::new(GapKind::Archive, format!("it is {kind}, which fatlint cannot open")).into()
}

/// Most files may be of any format, but not these.
pub fn refuse_if_required(origin: &Origin, head: &[u8]) -> Result<()> {
    if origin.named && head.is_empty() {
        bail!("it is empty");
    }
    ensure!(!origin.named, "it is not an ELF, PE or COFF file, device code, an archive or a package");
    ensure!(!origin.payload || format::is_empty_tar(head), "its payload is damaged, or in an unknown format");
    Ok(())
}
