//! Files that are needed again once the walk is over. Memory stays flat: a file on disk is mapped
//! anew, and past a budget small package members go to one temporary file.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::PathBuf;
use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex, PoisonError};

use anyhow::{Context, Result};

use crate::input::{self, Contents, Origin};

const MOST_IN_MEMORY: usize = 32 << 20;

/// Made when it is first needed.
type Overflow = Arc<Mutex<Option<File>>>;

#[derive(Default)]
pub struct Keeper {
    in_memory: AtomicUsize,
    overflow: Overflow,
}

#[derive(Clone)]
pub enum Kept {
    OnDisk(PathBuf),
    AtHand(Contents<'static>),
    InOverflow { file: Overflow, offset: u64, length: usize },
}

impl Keeper {
    pub fn keep(&self, origin: &Origin, contents: &Contents) -> Result<Kept> {
        // Standard input and pipes cannot be opened twice.
        if let Some(path) = &origin.on_disk
            && path.metadata().is_ok_and(|found| found.is_file() && found.len() == contents.len() as u64)
        {
            return Ok(Kept::OnDisk(path.clone()));
        }
        self.hold(contents)
    }

    /// Leaves a mapped file as it is, which costs nothing while its pages have not been read.
    pub fn hold(&self, contents: &Contents) -> Result<Kept> {
        let contents = contents.keep()?;
        let Contents::Owned(bytes) = &contents else { return Ok(Kept::AtHand(contents)) };
        if self.in_memory.fetch_add(bytes.len(), Ordering::Relaxed) < MOST_IN_MEMORY {
            return Ok(Kept::AtHand(contents));
        }
        let offset = self
            .append(bytes)
            .with_context(|| format!("cannot keep it in {}", std::env::temp_dir().display()))?;
        Ok(Kept::InOverflow { file: self.overflow.clone(), offset, length: bytes.len() })
    }

    fn append(&self, bytes: &[u8]) -> std::io::Result<u64> {
        let mut overflow = self.overflow.lock().unwrap_or_else(PoisonError::into_inner);
        let file = match &mut *overflow {
            Some(file) => file,
            none => none.insert(tempfile::tempfile()?),
        };
        let offset = file.seek(SeekFrom::End(0))?;
        file.write_all(bytes)?;
        Ok(offset)
    }
}

impl Kept {
    pub fn open(&self) -> Result<Contents<'static>> {
        match self {
            Self::OnDisk(path) => input::map_file(path).context("cannot open it again"),
            Self::AtHand(contents) => Ok(contents.clone()),
            Self::InOverflow { file, offset, length } => {
                let mut file = file.lock().unwrap_or_else(PoisonError::into_inner);
                let file = file.as_mut().context("its temporary file is gone")?;
                let mut bytes = vec![0; *length];
                file.seek(SeekFrom::Start(*offset))?;
                file.read_exact(&mut bytes)?;
                Ok(Contents::Owned(Arc::new(bytes)))
            }
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn members_past_the_budget_come_back_unchanged() {
        let keeper = Keeper::default();
        let member = |fill: u8| vec![fill; MOST_IN_MEMORY / 8 + usize::from(fill)];
        let keep = |fill| keeper.keep(&Origin::default(), &Contents::Owned(Arc::new(member(fill)))).unwrap();
        let kept: Vec<Kept> = (0..11).map(keep).collect();
        assert!(matches!(kept[9], Kept::InOverflow { .. }));
        for (fill, file) in (0..).zip(&kept) {
            assert!(*file.open().unwrap() == member(fill));
        }
    }
}
