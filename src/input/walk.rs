//! The descent from one file through whatever it holds.

use anyhow::{Result, ensure};

use super::appended::{self, Appended};
use super::budget::Budget;
use super::package::Ledger;
use super::walker::Walker;
use super::{
    Contents, Format, Origin, StaticLibrary, Visitor, ar, format, rpm, seven_zip, sif, squashfs, stream,
    tarball, zipped,
};
use crate::gap::{Gap, GapKind};

/// The descent into one file.
pub struct Walk<'w> {
    walker: &'w Walker<'w>,
    pub visitor: &'w dyn Visitor,
    pub ledger: &'w Ledger,
    pub budget: Budget<'w>,
}

impl<'w> Walk<'w> {
    /// `size` is `None` for what is read as a stream.
    pub fn new(walker: &'w Walker, size: Option<u64>) -> Self {
        let budget = Budget::new(walker.settings, size);
        Self { walker, visitor: walker.visitor, ledger: &walker.ledger, budget }
    }

    /// Reads a file whose bytes are all at hand.
    pub fn enter(
        &self,
        origin: &Origin,
        contents: &Contents,
        depth: usize,
        library: Option<&StaticLibrary>,
    ) -> Result<()> {
        let head = &contents[..contents.len().min(format::HEAD)];
        let Some(format) = Format::of(head) else {
            return stream::plain(self, origin, head, &mut &contents[head.len()..], depth);
        };
        match format {
            Format::Host => {
                self.visitor.file(origin, format, contents, library);
                self.enter_appended(origin, contents, depth)
            }
            Format::Device | Format::Kpack | Format::Bitcode | Format::Pdb => {
                self.visitor.file(origin, format, contents, library);
                Ok(())
            }
            Format::Ar => ar::read(self, origin, contents, self.deeper(depth)?),
            Format::Zip => zipped::read(self, origin, contents, self.deeper(depth)?),
            Format::Rpm => rpm::read(self, origin, contents, self.deeper(depth)?),
            Format::SevenZip => seven_zip::read(self, origin, contents, self.deeper(depth)?),
            Format::Squashfs => squashfs::read(self, origin, contents, self.deeper(depth)?),
            Format::Sif => sif::read(self, origin, contents, self.deeper(depth)?),
            Format::Tar => tarball::read_mapped(self, origin, contents, self.deeper(depth)?),
            Format::Cpio | Format::Compressed(_) => stream::read(self, origin, &mut contents.reader(), depth),
            Format::Closed(kind) => Err(closed(kind)),
        }
    }

    /// Reads the archive behind a program, if there is one.
    fn enter_appended(&self, origin: &Origin, program: &Contents, depth: usize) -> Result<()> {
        match appended::to_program(program) {
            None => Ok(()),
            Some(Appended::Zip) => zipped::read(self, &origin.appendix(), program, self.deeper(depth)?),
            Some(Appended::Closed(kind)) => Err(closed(kind)),
            Some(Appended::At(start)) => self.enter(
                &origin.appendix(),
                &program.slice(start..program.len()),
                self.deeper(depth)?,
                None,
            ),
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
