//! Which one of a module's code objects a device loads. The choice is per module, never per
//! kernel, and a failed load tries nothing else.

use super::target::Capability;
use super::{FEATURES, Processor, Target};

/// `device` states each feature that its processor has, as a real GPU does.
pub fn choose<'t>(device: &Target, targets: impl IntoIterator<Item = &'t Target>) -> Option<usize> {
    let capability = device.capability();
    let generic = match capability {
        Some(_) => None,
        None => Processor::named(device.processor()).and_then(|processor| processor.generic),
    };
    let rank = |target: &Target| match capability {
        Some(capability) => nvidia_rank(capability, target.capability()?),
        None => amd_rank(device, generic, target),
    };
    let ranked = targets.into_iter().enumerate();
    let ranked = ranked.filter_map(|(index, target)| Some((rank(target)?, index)));
    ranked.min().map(|(_, index)| index)
}

/// The order of its kind of code, how much older its GPU is, and whether it does without that GPU's
/// own features. Lower is better; `None` does not load.
type Rank = Option<(u8, u32, bool)>;

/// The device's own processor, then its generic, then SPIR-V.
fn amd_rank(device: &Target, generic: Option<&str>, target: &Target) -> Rank {
    let order = match target.processor() {
        own if own == device.processor() => 0,
        other if Some(other) == generic => 1,
        _ if target.is_spirv() => 2,
        _ => return None,
    };
    let fits = FEATURES.iter().all(|feature| match (target.feature(feature), device.feature(feature)) {
        (Some(wanted), Some(actual)) => wanted == actual,
        _ => true,
    });
    fits.then_some((order, 0, false))
}

/// The newest cubin that runs, else the newest PTX that compiles.
fn nvidia_rank(device: Capability, code: Capability) -> Rank {
    let distance = device.current_number().checked_sub(code.current_number())?;
    let same_generation = device.current_number() / 10 == code.current_number() / 10;
    // Tegra parts are left out of the rule that a cubin runs on later minor versions.
    let same_family = distance == 0 || (same_generation && !device.is_tegra() && !code.is_tegra());
    let runs = match code.suffix {
        Some('a') => distance == 0,
        Some(_) => same_family,
        None => code.ptx || same_family,
    };
    runs.then_some((code.ptx.into(), distance, code.suffix != Some('a')))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn chosen(device: &str, built: &str) -> Option<String> {
        let objects: Vec<Target> = built.split(' ').map(Target::new).collect();
        choose(&Target::new(device), &objects).map(|index| objects[index].to_string())
    }

    #[test]
    fn devices_load_what_their_runtime_would() {
        for (device, built, expected) in [
            ("gfx1151", "amdgcnspirv gfx11-generic gfx1151", Some("gfx1151")),
            ("gfx1151", "amdgcnspirv gfx11-generic gfx1100", Some("gfx11-generic")),
            ("gfx1200", "amdgcnspirv gfx11-generic", Some("amdgcnspirv")),
            ("gfx1031", "gfx1030", None),
            ("gfx90a:sramecc+:xnack-", "gfx9-generic", None),
            ("gfx90a:sramecc+:xnack-", "gfx90a:xnack+ gfx90a:xnack-", Some("gfx90a:xnack-")),
            ("gfx90a:sramecc+:xnack-", "gfx90a:sramecc-", None),
            ("sm_89", "sm_75 sm_80 sm_86 compute_89", Some("sm_86")),
            ("sm_80", "sm_86 compute_86", None),
            ("sm_120", "sm_90 compute_80 compute_90 compute_100a", Some("compute_90")),
            ("sm_90", "sm_90 sm_90a", Some("sm_90a")),
            ("sm_103", "sm_100a sm_100f", Some("sm_100f")),
            ("sm_89", "sm_87", None),
            ("sm_110", "sm_100 sm_101a", Some("sm_101a")),
            ("sm_101", "sm_110", Some("sm_110")),
            ("sm_103", "sm_101", None),
            ("sm_120", "sm_100f compute_100f", None),
        ] {
            assert_eq!(chosen(device, built).as_deref(), expected, "{device} from {built}");
        }
    }
}
