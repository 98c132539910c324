//! NVIDIA's GPUs and driver, from `/proc/driver/nvidia`.
//!
//! The driver publishes each GPU's product name but not its compute capability, so the name is looked
//! up like one that a person typed.

use std::fs;
use std::path::{Path, PathBuf};

use super::{Environment, only_position, setting};
use crate::error::Error;
use crate::gpu::Gpu;

const PROC: &str = "/proc/driver/nvidia";
const MODULE_VERSION: &str = "/sys/module/nvidia/version";
/// Names a copy of `PROC` to read in its place.
const COPY: &str = "FATLINT_NVIDIA_PROC";

#[derive(Debug)]
struct Card {
    model: String,
    /// The driver learns it when a program first opens the GPU.
    uuid: Option<String>,
}

pub fn gpus(variable: Environment) -> Result<Vec<Gpu>, Error> {
    let cards = cards(Path::new(&setting(variable, COPY).unwrap_or_else(|| PROC.into())))?;
    let visible = match variable("CUDA_VISIBLE_DEVICES") {
        Some(list) => visible(&cards, &list, variable("CUDA_DEVICE_ORDER").as_deref() == Some("PCI_BUS_ID")),
        None => cards.iter().collect(),
    };
    let gpu = |card: &Card| {
        card.model.parse().map_err(|_| {
            Error(format!(
                "this machine's GPU `{}` is not a known product; give --gpu the number that \
                 `nvidia-smi --query-gpu=compute_cap --format=csv` prints",
                card.model
            ))
        })
    };
    visible.into_iter().map(gpu).collect()
}

pub fn driver(variable: Environment) -> Option<String> {
    let text = match setting(variable, COPY) {
        Some(copy) => fs::read_to_string(Path::new(&copy).join("version")),
        None => fs::read_to_string(MODULE_VERSION)
            .or_else(|_| fs::read_to_string(Path::new(PROC).join("version"))),
    };
    // The open and the closed kernel module put different words around the number.
    let is_version =
        |word: &&str| word.contains('.') && word.split('.').all(|part| part.parse::<u32>().is_ok());
    Some(text.ok()?.lines().next()?.split_whitespace().find(is_version)?.to_owned())
}

/// In the order of their PCI addresses, which are the folders' names.
fn cards(proc: &Path) -> Result<Vec<Card>, Error> {
    let Ok(entries) = fs::read_dir(proc.join("gpus")) else {
        return Ok(Vec::new());
    };
    let mut files: Vec<PathBuf> = entries.flatten().map(|entry| entry.path().join("information")).collect();
    files.sort();
    let mut cards = Vec::new();
    for file in files {
        let text =
            fs::read_to_string(&file).map_err(|error| Error(format!("{}: {error}", file.display())))?;
        let field = |name: &str| text.lines().find_map(|line| Some(line.strip_prefix(name)?.trim()));
        if field("GPU Excluded:") == Some("Yes") {
            continue;
        }
        let model = field("Model:").ok_or_else(|| Error(format!("{} names no model", file.display())))?;
        let uuid = field("GPU UUID:").filter(|uuid| !uuid.contains('?'));
        cards.push(Card { model: model.into(), uuid: uuid.map(String::from) });
    }
    Ok(cards)
}

/// The cards that `CUDA_VISIBLE_DEVICES` can mean. The list ends at the first entry that names no
/// GPU, and one with a repeated entry is refused as a whole.
fn visible<'c>(cards: &'c [Card], list: &str, in_bus_order: bool) -> Vec<&'c Card> {
    let mut entries = Vec::new();
    let mut visible = Vec::new();
    for entry in list.split(',').map(str::trim) {
        if entries.contains(&entry) {
            return Vec::new();
        }
        let meant = meant_by(entry, cards, in_bus_order);
        if meant.is_empty() {
            break;
        }
        entries.push(entry);
        visible.extend(meant);
    }
    visible
}

/// Where the files cannot tell which card it is, every card that it may be.
fn meant_by<'c>(entry: &str, cards: &'c [Card], in_bus_order: bool) -> Vec<&'c Card> {
    // A MIG instance is `MIG-GPU-<its card's UUID>/1/0`, or has a UUID of its own that only the driver knows.
    let instance = entry.strip_prefix("MIG-");
    let name = instance.map_or(entry, |instance| instance.split('/').next().unwrap_or(instance));
    if name.starts_with("GPU-") {
        return match only_position(cards, |card| {
            card.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(name))
        }) {
            Some(index) => vec![&cards[index]],
            None => cards.iter().filter(|card| card.uuid.is_none()).collect(),
        };
    }
    if instance.is_some() {
        return cards.iter().collect();
    }
    match entry.parse().ok().and_then(|index: usize| cards.get(index)) {
        Some(card) if in_bus_order => vec![card],
        // By default CUDA numbers the fastest card first, by a measure of its own.
        Some(_) => cards.iter().collect(),
        None => Vec::new(),
    }
}
