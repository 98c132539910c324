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
    let keys: [&dyn Fn(&Snapshot) -> String; 5] = [
        &|one| one.path.clone(),
        // `--emit-static-lib` names the member with the fat binary after the first source.
        &|one| format!("{} {}", versionless(&one.path), one.is_device_only),
        &|one| versionless(&one.path),
        &|one| base_name(&one.path),
        &|one| if alone { String::new() } else { one.path.clone() },
    ];
    for key in keys {
        let mut waiting: HashMap<String, Vec<&Snapshot>> = HashMap::default();
        for snapshot in pairing.added.drain(..).rev() {
            waiting.entry(key(snapshot)).or_default().push(snapshot);
        }
        for snapshot in std::mem::take(&mut pairing.removed) {
            match waiting.get_mut(&key(snapshot)).and_then(Vec::pop) {
                Some(partner) => pairing.pairs.push((snapshot, partner)),
                None => pairing.removed.push(snapshot),
            }
        }
        pairing.added.extend(waiting.into_values().flatten());
        pairing.added.sort_by_key(|snapshot| (&snapshot.path, std::ptr::from_ref(*snapshot)));
    }
    pairing
}
