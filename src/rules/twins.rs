//! Pairs each missing name with the unregistered one that is most like it.
//!
//! A template can have 100,000 instantiations on each side, so not every pair is compared. A twin
//! usually differs in one argument: candidates are indexed under each of their argument lists
//! with one argument left out, and only a few from each bucket are looked at.

use std::hash::BuildHasher;

use foldhash::HashMap;
use foldhash::fast::FixedState;
use rayon::prelude::*;

use super::lookup::Stray;
use crate::name::{self, Difference, Entity, Way};

/// Up to this many candidates, each is compared.
const FEW: usize = 32;
/// Otherwise this many on either side of the name in each bucket.
const REACH: usize = 2;
/// A name keeps so many equally good twins, in case other names take some.
const MOST_TIED: usize = 4;

pub struct Twin<'s, 'm> {
    pub stray: &'s Stray<'m>,
    /// `None` if either name cannot be demangled.
    pub mismatch: Option<Mismatch>,
}

pub struct Mismatch {
    pub differences: Vec<Difference>,
    /// The host's and the device's text at the first difference.
    pub texts: [String; 2],
}

struct Candidate<'s, 'm> {
    stray: &'s Stray<'m>,
    entity: Option<Entity>,
}

/// One answer for each of `missing`.
pub fn pair<'s, 'm>(missing: &[&str], strays: &[&'s Stray<'m>]) -> Vec<Option<Twin<'s, 'm>>> {
    if strays.is_empty() {
        return missing.iter().map(|_| None).collect();
    }
    let parse = |stray: &&'s Stray<'m>| Candidate { stray, entity: Entity::parse(&stray.name) };
    let mut candidates: Vec<Candidate> = strays.par_iter().map(parse).collect();
    candidates.sort_by(|one, other| one.stray.name.cmp(&other.stray.name));
    let mut buckets: HashMap<u64, Vec<usize>> = HashMap::default();
    if candidates.len() > FEW {
        let keys: Vec<Vec<u64>> = candidates
            .par_iter()
            .map(|candidate| keys(&candidate.stray.name, candidate.entity.as_ref()))
            .collect();
        for (index, keys) in keys.into_iter().enumerate() {
            keys.into_iter().for_each(|key| buckets.entry(key).or_default().push(index));
        }
    }
    let best = |name: &&str| {
        let entity = Entity::parse(name);
        let mut near: Vec<usize> = Vec::new();
        if candidates.len() <= FEW {
            near.extend(0..candidates.len());
        }
        for bucket in keys(name, entity.as_ref()).iter().filter_map(|key| buckets.get(key)) {
            let at = bucket.partition_point(|index| *candidates[*index].stray.name < **name);
            near.extend(&bucket[at.saturating_sub(REACH)..bucket.len().min(at + REACH)]);
        }
        near.sort_unstable();
        near.dedup();
        let ranked = near.into_iter().filter_map(|index| {
            let twin = compare(entity.as_ref(), &candidates[index])?;
            Some((distance(name, &twin), index, twin))
        });
        let mut ranked: Vec<_> = ranked.collect();
        ranked.sort_by_key(|(distance, ..)| *distance);
        let least = ranked.first().map(|(distance, ..)| distance.weight);
        let tied = ranked.into_iter().take_while(|(distance, ..)| Some(distance.weight) == least);
        tied.take(MOST_TIED).map(|(_, index, twin)| (index, twin)).collect()
    };
    share_out(missing.par_iter().map(best).collect(), candidates.len())
}

/// Gives each name a twin of its own where it can. Names with one choice get theirs first.
fn share_out<'s, 'm>(
    mut choices: Vec<Vec<(usize, Twin<'s, 'm>)>>,
    candidates: usize,
) -> Vec<Option<Twin<'s, 'm>>> {
    let mut taken = vec![false; candidates];
    let mut order: Vec<_> = choices.iter_mut().filter(|tied| !tied.is_empty()).collect();
    order.sort_by_key(|tied| tied.len());
    for tied in order {
        let free = tied.iter().position(|(index, _)| !taken[*index]).unwrap_or(0);
        tied.swap(0, free);
        taken[tied[0].0] = true;
    }
    choices.into_iter().map(|tied| tied.into_iter().next().map(|(_, twin)| twin)).collect()
}

/// The buckets of a name: one that holds all, one for its arguments, one for its lambdas, and one
/// for each argument that is left out.
fn keys(name: &str, entity: Option<&Entity>) -> Vec<u64> {
    let hasher = FixedState::default();
    let arguments = entity.map(Entity::argument_keys).unwrap_or_default();
    let hashes: Vec<u64> = arguments.iter().enumerate().map(|argument| hasher.hash_one(argument)).collect();
    let all = hashes.iter().fold(0, |all, hash| all ^ hash);
    let fixed = [0, all, hasher.hash_one(name::without_lambda_numbers(name::stem(name)))];
    let but_one = hashes.iter().enumerate().map(|(position, hash)| all ^ hash ^ hasher.hash_one(position));
    fixed.into_iter().chain(but_one).collect()
}

fn compare<'s, 'm>(host: Option<&Entity>, candidate: &Candidate<'s, 'm>) -> Option<Twin<'s, 'm>> {
    let Some((host, device)) = host.zip(candidate.entity.as_ref()) else {
        return Some(Twin { stray: candidate.stray, mismatch: None });
    };
    // Members of a class template share a family but not a name.
    if !host.has_the_qualified_name_of(device) {
        return None;
    }
    let differences = name::differences(host, device);
    let spans = differences.first().map(|first| first.spans.clone()).unwrap_or_default();
    let texts = [host.text[spans[0].clone()].into(), device.text[spans[1].clone()].into()];
    Some(Twin { stray: candidate.stray, mismatch: Some(Mismatch { differences, texts }) })
}

/// How much each kind of difference speaks against a twin. Slips that compilers are known to make
/// count for less than others.
mod weight {
    pub const KNOWN_SLIP: usize = 1;
    /// As between two wave sizes.
    pub const FACTOR_OF_TWO: usize = 6;
    pub const OTHER_NUMBER: usize = 8;
    pub const OTHER_TYPE: usize = 9;
    pub const OTHER_COUNT: usize = 20;
    pub const NOT_COMPARABLE: usize = 1000;
}

/// The least is the likeliest twin. Later fields only order those of equal weight.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Distance {
    weight: usize,
    is_empty: bool,
    bytes_after_common_start: usize,
}

fn distance(name: &str, twin: &Twin) -> Distance {
    let weight_of = |difference: &Difference| match difference.way {
        _ if !difference.certain => weight::KNOWN_SLIP,
        Way::LambdaNumber | Way::Convention => weight::KNOWN_SLIP,
        Way::Numbers(..) if difference.way.is_a_factor_of_two() => weight::FACTOR_OF_TWO,
        Way::Numbers(..) => weight::OTHER_NUMBER,
        Way::Other => weight::OTHER_TYPE,
        Way::Count(..) => weight::OTHER_COUNT,
    };
    let weight = match &twin.mismatch {
        Some(mismatch) => mismatch.differences.iter().map(weight_of).sum(),
        None if name::without_lambda_numbers(name) == name::without_lambda_numbers(&twin.stray.name) => {
            weight::KNOWN_SLIP
        }
        None => weight::NOT_COMPARABLE,
    };
    let shared = name.bytes().zip(twin.stray.name.bytes()).take_while(|(one, other)| one == other).count();
    Distance { weight, is_empty: twin.stray.solid.is_empty(), bytes_after_common_start: name.len() - shared }
}
