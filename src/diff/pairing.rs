//! Which file of the new release is which of the old, though its name may have changed.

use foldhash::HashMap;

use super::snapshot::Snapshot;
use crate::versionless::versionless;

pub struct Pairing<'s> {
    pub pairs: Vec<(&'s Snapshot, &'s Snapshot)>,
    pub removed: Vec<&'s Snapshot>,
    pub added: Vec<&'s Snapshot>,
}

pub fn pair<'s>(old: &'s [Snapshot], new: &'s [Snapshot]) -> Pairing<'s> {
    let mut pairing =
        Pairing { pairs: Vec::new(), removed: old.iter().collect(), added: new.iter().collect() };
    let base_name = |path: &str| versionless(path.rsplit('/').find(|part| !part.is_empty()).unwrap_or(path));
    let alone = old.len() == 1 && new.len() == 1;
    // From the surest sign that two files are one to the weakest.
    let keys: [&dyn Fn(&str) -> String; 4] =
        [&str::to_owned, &versionless, &base_name, &|path| if alone { "" } else { path }.into()];
    for key in keys {
        let mut waiting: HashMap<String, Vec<&Snapshot>> = HashMap::default();
        for snapshot in pairing.added.drain(..).rev() {
            waiting.entry(key(&snapshot.path)).or_default().push(snapshot);
        }
        for snapshot in std::mem::take(&mut pairing.removed) {
            match waiting.get_mut(&key(&snapshot.path)).and_then(Vec::pop) {
                Some(partner) => pairing.pairs.push((snapshot, partner)),
                None => pairing.removed.push(snapshot),
            }
        }
        pairing.added.extend(waiting.into_values().flatten());
        pairing.added.sort_by_key(|snapshot| (&snapshot.path, std::ptr::from_ref(*snapshot)));
    }
    pairing
}
