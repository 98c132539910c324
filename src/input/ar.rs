//! Static libraries, thin or not, and Debian packages. Their members are read side by side.

use std::sync::{Arc, Mutex, OnceLock, PoisonError};

use anyhow::{Context, Result, ensure};
use foldhash::HashMap;
use object::read::archive::{ArchiveFile, ArchiveMember, ArchiveOffset};
use rayon::prelude::*;

use super::package::Identity;
use super::walk::Walk;
use super::{Contents, Origin, map_file, stream};
use crate::model::Pool;
use crate::text;

pub fn read(walk: &Walk, origin: &Origin, data: &[u8], depth: usize) -> Result<()> {
    const DAMAGED: &str = "the archive is cut short or corrupt";
    let archive = ArchiveFile::parse(data).context(DAMAGED)?;
    let mut members = Vec::new();
    let listing = archive.members().try_for_each(|member| member.map(|member| members.push(member)));
    let is_deb = members.first().is_some_and(|member| member.name() == b"debian-binary");
    if is_deb {
        walk.ledger.add_package_file(origin, Identity::of_deb_name(&origin.path));
    }
    let library = StaticLibrary { data, index: OnceLock::new(), pools: Mutex::default() };
    members.par_iter().enumerate().try_for_each(|(position, member)| {
        let name = text::lossy(member.name());
        let read = |inner: &Origin| {
            walk.enter(inner, &member_contents(origin, member, data)?, depth, Some(&library))
        };
        if !is_deb {
            return walk.member(origin, &name, position, read);
        }
        if name.starts_with("data.tar") || name.starts_with("control.tar") {
            walk.report(origin, read(&origin.as_payload()));
        }
        Ok(())
    })?;
    ensure!(!is_deb || members.iter().any(|member| member.name().starts_with(b"data.tar")), DAMAGED);
    // The symbol index shows whether the archive was cut between two members.
    let mut offsets = archive.symbols().context(DAMAGED)?.into_iter().flatten().map_while(Result::ok);
    ensure!(offsets.all(|symbol| symbol.offset().0 < data.len() as u64), DAMAGED);
    listing.context(DAMAGED)
}

fn member_contents<'a>(archive: &Origin, member: &ArchiveMember<'a>, data: &'a [u8]) -> Result<Contents<'a>> {
    if !member.is_thin() {
        return Ok(Contents::Borrowed(member.data(data).context(stream::CUT_IN_MEMBER)?));
    }
    let folder = archive.on_disk.as_deref().and_then(|path| path.parent());
    let path = folder
        .context("a thin archive's members cannot be found from inside a package")?
        .join(&*text::lossy(member.name()));
    map_file(&path).with_context(|| format!("cannot open the thin archive's member {}", path.display()))
}

/// The static library that a file is a member of.
pub struct StaticLibrary<'a> {
    data: &'a [u8],
    /// Where the member that defines each symbol lies. Few libraries are ever asked.
    index: OnceLock<HashMap<Box<[u8]>, ArchiveOffset>>,
    /// By the address of the fat binary.
    pools: Mutex<HashMap<usize, Arc<Pool>>>,
}

impl<'a> StaticLibrary<'a> {
    pub fn member_defining(&self, symbol: &[u8]) -> Option<&'a [u8]> {
        let archive = ArchiveFile::parse(self.data).ok()?;
        let index = self.index.get_or_init(|| {
            let mut index = HashMap::default();
            for entry in archive.symbols().ok().flatten().into_iter().flatten().map_while(Result::ok) {
                index.entry(entry.name().into()).or_insert(entry.offset());
            }
            index
        });
        archive.member(*index.get(symbol)?).ok()?.data(self.data).ok()
    }

    /// Keeps what `read` makes of one of its fat binaries. Threads that ask at once each read it,
    /// which takes no longer than waiting for one of them.
    pub fn pool(&self, fat_binary: &[u8], read: impl FnOnce() -> Pool) -> Arc<Pool> {
        let pools = || self.pools.lock().unwrap_or_else(PoisonError::into_inner);
        let address = fat_binary.as_ptr().addr();
        if let Some(known) = pools().get(&address) {
            return known.clone();
        }
        let pool = Arc::new(read());
        pools().entry(address).or_insert(pool).clone()
    }
}
