//! Sets of a module's code objects.

use std::hash::{Hash, Hasher};

/// Some of a module's code objects, by position.
#[derive(Clone, Default, Eq, PartialOrd, Ord)]
pub struct ObjectSet {
    first: u64,
    /// Nearly always empty, so that a set takes no allocation. It never ends in zero.
    more: Vec<u64>,
}

impl ObjectSet {
    pub fn insert(&mut self, index: usize) {
        if index < 64 {
            self.first |= 1 << index;
            return;
        }
        let word = index / 64 - 1;
        self.more.resize(self.more.len().max(word + 1), 0);
        self.more[word] |= 1 << (index % 64);
    }

    fn word(&self, index: usize) -> u64 {
        index.checked_sub(1).map_or(self.first, |index| self.more.get(index).copied().unwrap_or(0))
    }

    fn combine(&self, other: &Self, operation: impl Fn(u64, u64) -> u64) -> Self {
        let words = 1..=self.more.len().max(other.more.len());
        let mut more: Vec<u64> = words.map(|index| operation(self.word(index), other.word(index))).collect();
        while more.pop_if(|word| *word == 0).is_some() {}
        Self { first: operation(self.first, other.first), more }
    }

    pub fn and(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one & other)
    }

    pub fn or(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one | other)
    }

    pub fn without(&self, other: &Self) -> Self {
        self.combine(other, |one, other| one & !other)
    }

    pub fn is_empty(&self) -> bool {
        self.first == 0 && self.more.is_empty()
    }

    pub fn positions(&self) -> impl Iterator<Item = usize> {
        (0..64 * (1 + self.more.len())).filter(|index| self.contains(*index))
    }

    pub fn contains(&self, index: usize) -> bool {
        self.word(index / 64) >> (index % 64) & 1 != 0
    }
}

// The derived comparison hands the empty lists' dangling pointers to memcmp, which is slow with those.
impl PartialEq for ObjectSet {
    fn eq(&self, other: &Self) -> bool {
        self.first == other.first && self.more.iter().eq(&other.more)
    }
}

impl Hash for ObjectSet {
    fn hash<H: Hasher>(&self, state: &mut H) {
        (self.first, &self.more).hash(state);
    }
}

impl FromIterator<usize> for ObjectSet {
    fn from_iter<I: IntoIterator<Item = usize>>(indices: I) -> Self {
        let mut set = Self::default();
        indices.into_iter().for_each(|index| set.insert(index));
        set
    }
}
