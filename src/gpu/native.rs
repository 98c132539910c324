//! The AMD GPUs of this machine, as the kernel's KFD topology describes them.

use std::fs;
use std::path::Path;

use super::{Gpu, Processor, Target};
use crate::error::Error;

/// `HSA_CAP_SRAM_EDCSUPPORTED` in Linux's `kfd_sysfs.h`.
const SRAMECC_CAPABILITY: u64 = 1 << 26;

/// The GPUs that a program started here would see.
#[derive(Debug, Clone, Default)]
pub struct ThisMachine {
    pub gpus: Vec<Gpu>,
    /// The number of NVIDIA's driver, such as `580.178.04`.
    pub driver: Option<String>,
}

/// `variable` looks up the environment. A machine without a GPU is no error.
pub fn this_machine(variable: impl Fn(&str) -> Option<String>) -> Result<ThisMachine, Error> {
    let topology = variable("FATLINT_KFD_TOPOLOGY").unwrap_or_else(|| "/sys/class/kfd/kfd/topology".into());
    Ok(ThisMachine { gpus: native_gpus(Path::new(&topology), variable)?, driver: None })
}

fn native_gpus(topology: &Path, variable: impl Fn(&str) -> Option<String>) -> Result<Vec<Gpu>, Error> {
    let mut gpus = Vec::new();
    for node in 0.. {
        let folder = topology.join(format!("nodes/{node}"));
        if !folder.is_dir() {
            break;
        }
        // A container sees the nodes of GPUs that it may not open.
        let properties = fs::read_to_string(folder.join("properties")).unwrap_or_default();
        let property = |key: &str| -> Option<u64> {
            properties.lines().find_map(|line| line.strip_prefix(key)?.trim().parse().ok())
        };
        let Some(version) = property("gfx_target_version").filter(|version| *version != 0) else {
            continue;
        };
        let names = [format!("HSA_OVERRIDE_GFX_VERSION_{node}"), "HSA_OVERRIDE_GFX_VERSION".into()];
        let overridden = names.iter().find_map(|name| Some((name, variable(name)?)));
        let [major, minor, stepping] = match overridden {
            Some((name, value)) => parse_override(&value).ok_or_else(|| {
                Error(format!("{name} is `{value}`; expected major.minor.stepping, such as 10.3.0"))
            })?,
            None => [version / 10000, version / 100 % 100, version % 100],
        };
        let mut id = Target::new(&format!("gfx{major}{minor:x}{stepping:x}"));
        let has = |id: &Target, feature| {
            Processor::named(id.processor()).is_some_and(|known| known.has_feature(feature))
        };
        if let Some(capability) = property("capability ").filter(|_| has(&id, "sramecc")) {
            id = id.with_feature("sramecc", capability & SRAMECC_CAPABILITY != 0);
        }
        if let Some(setting) = variable("HSA_XNACK").filter(|_| has(&id, "xnack")) {
            id = id.with_feature("xnack", setting.trim() == "1");
        }
        let gpu = Gpu::reported(id.as_str());
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    Ok(gpus)
}

fn parse_override(value: &str) -> Option<[u64; 3]> {
    let parts: Option<Vec<u64>> = value.trim().split('.').map(|part| part.parse().ok()).collect();
    parts?.try_into().ok()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn nodes_and_overrides_give_target_ids() {
        let topology = tempfile::tempdir().unwrap();
        for (node, version) in [0, 90010, 100301].into_iter().enumerate() {
            let folder = topology.path().join(format!("nodes/{node}"));
            fs::create_dir_all(&folder).unwrap();
            let properties = format!("capability 67108864\ngfx_target_version {version}\n");
            fs::write(folder.join("properties"), properties).unwrap();
        }
        let found = |set: &[(&str, &str)]| {
            let variable = |name: &str| set.iter().find(|pair| pair.0 == name).map(|pair| pair.1.into());
            let gpus = native_gpus(topology.path(), variable)?;
            Ok::<_, Error>(gpus.iter().map(Gpu::to_string).collect::<Vec<_>>().join(" "))
        };
        assert_eq!(found(&[]).unwrap(), "gfx90a:sramecc+ gfx1031");
        assert_eq!(found(&[("HSA_OVERRIDE_GFX_VERSION", "10.3.0")]).unwrap(), "gfx1030");
        assert_eq!(
            found(&[("HSA_OVERRIDE_GFX_VERSION_2", "11.0.0"), ("HSA_XNACK", "1")]).unwrap(),
            "gfx90a:sramecc+:xnack+ gfx1100"
        );
        assert!(found(&[("HSA_OVERRIDE_GFX_VERSION", "gfx1030")]).is_err());
    }
}
