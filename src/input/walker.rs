//! Opens each file that was listed, starts a descent into it, and reports how that ended.

use std::fs::File;
use std::io::Read;
use std::path::Path;

use anyhow::{Context, Result};

use super::exclusion::Exclusion;
use super::folder::Job;
use super::package::Ledger;
use super::walk::Walk;
use super::{Contents, Format, Origin, Visitor, Walked, budget, format, image, pipe, stream};
use crate::settings::Settings;

/// What the descents into all files share.
pub struct Walker<'w> {
    pub settings: &'w Settings,
    pub visitor: &'w dyn Visitor,
    pub exclusion: Exclusion<'w>,
    pub ledger: Ledger,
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
        let walk = Walk::new(self, size);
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
