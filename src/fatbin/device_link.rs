//! What a GPU can load from a program that nvcc built with separate compilation.
//!
//! The device link yields cubins for the GPUs that it was told of, and the program keeps the
//! relocatable container of each source, here called a part. On any other GPU the driver links
//! again at load, from each part's cubin or else its PTX. That fails if one part has neither.

use anyhow::Result;

use super::{Entry, cuda};
use crate::gpu::Target;

/// The linked entries, then the pieces of each target that the driver can link; and the size of
/// all the containers.
pub fn entries<'a>(linked: &'a [u8], parts: &[&'a [u8]]) -> Result<(Vec<Entry<'a>>, u64)> {
    let (mut all, mut size) = cuda::entries(linked)?;
    let mut offered = Vec::new();
    for part in parts {
        let (listed, length) = cuda::entries(part)?;
        size += length;
        offered.push(listed);
    }
    for target in Target::sorted(offered.iter().flatten().map(|entry| &entry.target)) {
        let is_linked = all.iter().any(|entry| entry.target == target);
        if !is_linked && let Some((target, pieces)) = link(&target, &offered) {
            let as_piece =
                |piece: &Entry<'a>| Entry { target: target.clone(), is_part: true, ..piece.clone() };
            all.extend(pieces.into_iter().map(as_piece));
        }
    }
    Ok((all, size))
}

/// A piece from each part, for a target that some part has, and the target of the result.
fn link<'e, 'a>(target: &Target, parts: &'e [Vec<Entry<'a>>]) -> Option<(Target, Vec<&'e Entry<'a>>)> {
    let wanted = target.capability()?;
    let from_each = |pick: &dyn Fn(&'e [Entry<'a>]) -> Option<&'e Entry<'a>>| {
        parts.iter().map(|part| pick(part)).collect::<Option<Vec<&Entry>>>()
    };
    let only_ptx = from_each(&|part| ptx_for(target, part));
    if wanted.ptx {
        return Some((target.clone(), only_ptx?));
    }
    if let Some(cubins) = from_each(&|part| cubin_for(target, part)) {
        return Some((target.clone(), cubins));
    }
    if only_ptx.is_some() {
        // The GPU is served already, under the name of that PTX.
        return None;
    }
    // A mixture must be compiled at load as PTX must, yet it runs only where its cubins do. That
    // is what a PTX target for one family says.
    let mixed = from_each(&|part| cubin_for(target, part).or_else(|| ptx_for(target, part)))?;
    let name = Target::new(&format!("compute_{}{}", wanted.number, wanted.suffix.unwrap_or('f')));
    let is_taken = parts.iter().flatten().any(|entry| entry.target == name) && link(&name, parts).is_some();
    (!is_taken).then_some((name, mixed))
}

/// The cubin for this very target, or the plain one for the same GPU.
fn cubin_for<'e, 'a>(target: &Target, part: &'e [Entry<'a>]) -> Option<&'e Entry<'a>> {
    let wanted = target.capability()?;
    let fits = |entry: &&Entry| {
        entry.target.capability().is_some_and(|own| {
            !own.ptx && own.number == wanted.number && (own.suffix.is_none() || own.suffix == wanted.suffix)
        })
    };
    part.iter().filter(fits).max_by_key(|entry| entry.target == *target)
}

/// The newest PTX that compiles for the target.
fn ptx_for<'e, 'a>(target: &Target, part: &'e [Entry<'a>]) -> Option<&'e Entry<'a>> {
    let wanted = target.capability()?;
    let ranked = part.iter().filter_map(|entry| {
        let own = entry.target.capability().filter(|own| own.ptx)?;
        let is_portable = own.suffix.is_none() && own.number <= wanted.number;
        let is_exact = (own.number, own.suffix) == (wanted.number, wanted.suffix);
        (is_portable || is_exact).then_some(((own.number, is_exact), entry))
    });
    ranked.max_by_key(|(rank, _)| *rank).map(|(_, entry)| entry)
}
