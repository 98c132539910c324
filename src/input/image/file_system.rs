//! The files that remain when an image's layers are applied in order.

use std::collections::BTreeMap;

use anyhow::{Result, ensure};
use rayon::prelude::*;

use super::layer::{Change, Layer};
use crate::input::Origin;
use crate::input::tarball::Stored;
use crate::input::walk::Walk;

/// How many symbolic links in a row are followed.
const LONGEST_CHAIN: usize = 8;

/// By name. A folder is no more than the start of names.
#[derive(Default)]
pub struct FileSystem(BTreeMap<String, Node>);

#[derive(Clone)]
enum Node {
    Plain,
    Kept { layer: usize, stored: Stored, is_link: bool },
    SymbolicLink(String),
}

impl FileSystem {
    /// Takes the layers' changes. `is_whole` is false if layers below these could not be read.
    pub fn of(layers: &mut [Layer], is_whole: bool) -> Result<Self> {
        let mut files = Self::default();
        for (index, layer) in layers.iter_mut().enumerate() {
            // Wherever it stands in its layer, a whiteout hides only what lies below.
            let is_whiteout =
                |(_, change): &(String, Change)| matches!(change, Change::Delete | Change::DeleteWithin);
            layer.changes.sort_by_key(|change| !is_whiteout(change));
            for (name, change) in std::mem::take(&mut layer.changes) {
                files.apply(name, change, index, is_whole)?;
            }
        }
        Ok(files)
    }

    fn apply(&mut self, name: String, change: Change, layer: usize, is_whole: bool) -> Result<()> {
        // Only a folder is merged with a folder. Anything else takes its place.
        if !matches!(change, Change::Folder) {
            self.delete_within(&name);
        }
        let node = match change {
            Change::Delete | Change::DeleteWithin | Change::Folder => None,
            Change::File(None) | Change::Special => Some(Node::Plain),
            Change::File(Some(stored)) => Some(Node::Kept { layer, stored, is_link: false }),
            Change::SymbolicLink(target) => Some(Node::SymbolicLink(target)),
            Change::HardLink(target) => {
                let mut node = self.0.get(&target).cloned();
                ensure!(
                    node.is_some() || !is_whole,
                    "{name} is a hard link to {target}, which the image lacks"
                );
                if let Some(Node::Kept { is_link, .. }) = &mut node {
                    *is_link = true;
                }
                node
            }
        };
        match node {
            Some(node) => self.0.insert(name, node),
            None => self.0.remove(&name),
        };
        Ok(())
    }

    fn delete_within(&mut self, folder: &str) {
        let start = if folder.is_empty() { String::new() } else { format!("{folder}/") };
        let names = self.0.range(start.clone()..).map(|(name, _)| name);
        let within: Vec<String> = names.take_while(|name| name.starts_with(&start)).cloned().collect();
        for name in within {
            self.0.remove(&name);
        }
    }

    /// Reads them as if they lay in a folder: a hard link is a file, and a symbolic link is not.
    pub fn read(&self, walk: &Walk, origin: &Origin, layers: &[Layer], depth: usize) -> Result<()> {
        let mut files: Vec<_> = self.0.iter().enumerate().collect();
        let size = |node: &Node| match node {
            Node::Kept { layer, stored, .. } => layers[*layer].store.get(stored).len(),
            Node::Plain | Node::SymbolicLink(_) => 0,
        };
        files.sort_by_key(|(_, (_, node))| std::cmp::Reverse(size(node)));
        files.into_iter().par_bridge().try_for_each(|(position, (name, node))| {
            walk.member(origin, name, position, |file| {
                if let Node::Kept { layer, stored, is_link } = node {
                    if *is_link {
                        walk.budget.spend(size(node) as u64)?;
                    }
                    return walk.enter_and_release(file, &layers[*layer].store.get(stored), depth);
                }
                if self.leads_to_plain_file(node) {
                    walk.visitor.plain_file(file);
                }
                Ok(())
            })
        })
    }

    fn leads_to_plain_file(&self, node: &Node) -> bool {
        let chain = std::iter::successors(Some(node), |node| match node {
            Node::SymbolicLink(target) => self.0.get(target),
            Node::Plain | Node::Kept { .. } => None,
        });
        matches!(chain.take(LONGEST_CHAIN).last(), Some(Node::Plain))
    }
}
