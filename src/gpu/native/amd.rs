//! AMD's GPUs, from the kernel's KFD topology.
//!
//! Two layers hide GPUs from a program. ROCr applies `ROCR_VISIBLE_DEVICES` to the topology's nodes,
//! and HIP then applies `HIP_VISIBLE_DEVICES` to what is left, which it numbers anew. Each stops
//! reading its list at the first entry that names no GPU.

use std::fs;
use std::path::Path;

use super::{Environment, only_position, setting};
use crate::error::Error;
use crate::gpu::{Gpu, Processor, Target};

const TOPOLOGY: &str = "/sys/class/kfd/kfd/topology";

/// `HSA_CAP_SRAM_EDCSUPPORTED` in Linux's `kfd_sysfs.h`.
const SRAMECC_CAPABILITY: u64 = 1 << 26;

#[derive(Debug, Clone)]
struct Node {
    number: usize,
    /// 90010 for gfx90a.
    version: u64,
    capability: Option<u64>,
    /// As `rocminfo` prints it. Many consumer cards have none.
    uuid: Option<String>,
}

pub fn gpus(variable: Environment) -> Result<Vec<Gpu>, Error> {
    let topology = setting(variable, "FATLINT_KFD_TOPOLOGY").unwrap_or_else(|| TOPOLOGY.into());
    let mut nodes = gpu_nodes(Path::new(&topology));
    if let Some(list) = variable("ROCR_VISIBLE_DEVICES") {
        nodes = visible_to_rocr(&nodes, &list);
    }
    if let Some(list) = variable("HIP_VISIBLE_DEVICES").or_else(|| variable("CUDA_VISIBLE_DEVICES")) {
        nodes = visible_to_hip(&nodes, &list);
    }
    nodes.iter().map(|node| node.gpu(variable)).collect()
}

fn gpu_nodes(topology: &Path) -> Vec<Node> {
    let folders = (0..).map(|number| (number, topology.join(format!("nodes/{number}"))));
    let read = |(number, folder): (usize, std::path::PathBuf)| {
        // A container sees the nodes of GPUs that it may not open.
        let properties = fs::read_to_string(folder.join("properties")).ok()?;
        let property = |key: &str| -> Option<u64> {
            properties.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(' ')?.trim().parse().ok())
        };
        Some(Node {
            number,
            version: property("gfx_target_version").filter(|version| *version != 0)?,
            capability: property("capability"),
            uuid: property("unique_id").filter(|id| *id != 0).map(|id| format!("GPU-{id:016x}")),
        })
    };
    folders.take_while(|(_, folder)| folder.is_dir()).filter_map(read).collect()
}

/// As `RvdFilter` in ROCr, where a repeated entry ends the list too.
fn visible_to_rocr(nodes: &[Node], list: &str) -> Vec<Node> {
    let mut chosen = Vec::new();
    for entry in list.to_uppercase().split(',').map(str::trim) {
        let index = if entry.len() > "GPU-".len() && entry.starts_with('G') {
            only_position(nodes, |node| {
                node.uuid.as_ref().is_some_and(|uuid| uuid.to_uppercase().starts_with(entry))
            })
        } else {
            entry.parse().ok()
        };
        match index {
            Some(index) if index < nodes.len() && !chosen.contains(&index) => chosen.push(index),
            _ => break,
        }
    }
    chosen.into_iter().map(|index| nodes[index].clone()).collect()
}

/// As `Device::init` in HIP's runtime, which takes a number only in its plainest spelling.
fn visible_to_hip(nodes: &[Node], list: &str) -> Vec<Node> {
    let named = |entry: &str| {
        if entry.starts_with("GPU-") {
            return nodes.iter().find(|node| node.uuid.as_ref().is_some_and(|uuid| uuid.starts_with(entry)));
        }
        nodes.get(entry.parse().ok().filter(|index: &usize| index.to_string() == entry)?)
    };
    list.split(',').map_while(named).cloned().collect()
}

impl Node {
    fn gpu(&self, variable: Environment) -> Result<Gpu, Error> {
        let names = [format!("HSA_OVERRIDE_GFX_VERSION_{}", self.number), "HSA_OVERRIDE_GFX_VERSION".into()];
        let overridden = names.iter().find_map(|name| Some((name, setting(variable, name)?)));
        let [major, minor, stepping] = match overridden {
            Some((name, value)) => parse_override(&value).ok_or_else(|| {
                Error(format!("{name} is `{value}`; expected major.minor.stepping, such as 10.3.0"))
            })?,
            None => [self.version / 10000, self.version / 100 % 100, self.version % 100],
        };
        let mut id = Target::new(&format!("gfx{major}{minor:x}{stepping:x}"));
        let processor = Processor::named(id.processor());
        let has = |feature| processor.is_some_and(|known| known.has_feature(feature));
        if let Some(capability) = self.capability.filter(|_| has("sramecc")) {
            id = id.with_feature("sramecc", capability & SRAMECC_CAPABILITY != 0);
        }
        if let Some(xnack) = setting(variable, "HSA_XNACK").filter(|_| has("xnack")) {
            id = id.with_feature("xnack", xnack.trim() == "1");
        }
        Ok(Gpu::reported(id.as_str()))
    }
}

fn parse_override(value: &str) -> Option<[u64; 3]> {
    let parts: Option<Vec<u64>> = value.trim().split('.').map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}
