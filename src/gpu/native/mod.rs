//! The GPUs of this machine, from the files that the kernel's drivers publish. Nothing is run.

mod amd;
mod nvidia;

use super::Gpu;
use crate::error::Error;

/// The GPUs that a program started here would see.
#[derive(Debug, Clone, Default)]
#[non_exhaustive]
pub struct ThisMachine {
    /// Each model once.
    pub gpus: Vec<Gpu>,
    /// The number of NVIDIA's driver, such as `580.178.04`.
    pub driver: Option<String>,
}

/// Looks up an environment variable.
type Environment<'e> = &'e dyn Fn(&str) -> Option<String>;

/// Finds this machine's GPUs and driver, as `--gpu native` does.
///
/// `variable` looks up the environment. It must tell an empty variable from an absent one, since
/// an empty list of visible devices hides them all. A machine without a GPU is no error.
///
/// # Errors
/// If a GPU is there and cannot be identified.
pub fn this_machine(variable: impl Fn(&str) -> Option<String>) -> Result<ThisMachine, Error> {
    let mut gpus = Vec::new();
    for gpu in [nvidia::gpus(&variable)?, amd::gpus(&variable)?].concat() {
        if !gpus.contains(&gpu) {
            gpus.push(gpu);
        }
    }
    Ok(ThisMachine { gpus, driver: nvidia::driver(&variable) })
}

/// For the variables where empty means absent.
fn setting(variable: Environment, name: &str) -> Option<String> {
    variable(name).filter(|value| !value.is_empty())
}

/// The one position at which `test` holds. The runtimes take a UUID's prefix only if it is unique.
fn only_position<T>(items: &[T], test: impl Fn(&T) -> bool) -> Option<usize> {
    let first = items.iter().position(&test)?;
    (!items[first + 1..].iter().any(test)).then_some(first)
}

#[cfg(test)]
mod tests {
    use super::*;

    /// What the machine in `testdata/machines/NAME` shows, with these variables set.
    fn found(machine: &str, variables: &str) -> Result<ThisMachine, Error> {
        let folder = format!("{}/testdata/machines/{machine}", env!("CARGO_MANIFEST_DIR"));
        this_machine(|name| match name {
            "FATLINT_KFD_TOPOLOGY" => Some(format!("{folder}/topology")),
            "FATLINT_NVIDIA_PROC" => Some(format!("{folder}/nvidia")),
            _ => {
                variables.split(' ').find_map(|pair| Some(pair.strip_prefix(name)?.strip_prefix('=')?.into()))
            }
        })
    }

    #[track_caller]
    fn assert_sees(machine: &str, cases: &[(&str, &str)]) {
        for (variables, wanted) in cases {
            let gpus = found(machine, variables).unwrap().gpus;
            let ids: Vec<&str> = gpus.iter().map(|gpu| gpu.target().as_str()).collect();
            assert_eq!(ids.join(" "), *wanted, "{variables}");
        }
    }

    #[test]
    fn nodes_and_overrides_give_target_ids() {
        assert_sees(
            "mi210-rx6700",
            &[
                ("", "gfx90a:sramecc+ gfx1031"),
                ("HSA_OVERRIDE_GFX_VERSION= HSA_XNACK=", "gfx90a:sramecc+ gfx1031"),
                ("HSA_OVERRIDE_GFX_VERSION=10.3.0", "gfx1030"),
                ("HSA_OVERRIDE_GFX_VERSION_2=11.0.0 HSA_XNACK=1", "gfx90a:sramecc+:xnack+ gfx1100"),
            ],
        );
        assert!(found("mi210-rx6700", "HSA_OVERRIDE_GFX_VERSION=gfx1030").is_err());
    }

    #[test]
    fn hip_chooses_among_what_rocr_shows() {
        assert_sees(
            "mi210-rx6700",
            &[
                ("ROCR_VISIBLE_DEVICES=", ""),
                ("ROCR_VISIBLE_DEVICES=1,7,0", "gfx1031"),
                ("ROCR_VISIBLE_DEVICES=1,1,0", "gfx1031"),
                ("ROCR_VISIBLE_DEVICES=gpu-00000000dEAD", "gfx90a:sramecc+"),
                ("ROCR_VISIBLE_DEVICES=1,0 HIP_VISIBLE_DEVICES=0", "gfx1031"),
                ("ROCR_VISIBLE_DEVICES=1 HIP_VISIBLE_DEVICES=1", ""),
                ("HIP_VISIBLE_DEVICES=1,1,0", "gfx1031 gfx90a:sramecc+"),
                ("HIP_VISIBLE_DEVICES=GPU-00000000deadbeef", "gfx90a:sramecc+"),
                ("HIP_VISIBLE_DEVICES=-1", ""),
                ("HIP_VISIBLE_DEVICES= CUDA_VISIBLE_DEVICES=0", ""),
                ("HIP_VISIBLE_DEVICES=01", ""),
                ("HIP_VISIBLE_DEVICES=0 CUDA_VISIBLE_DEVICES=1", "gfx90a:sramecc+"),
                ("CUDA_VISIBLE_DEVICES=1", "gfx1031"),
            ],
        );
    }

    #[test]
    fn cuda_chooses_by_index_or_uuid() {
        assert_sees(
            "t4-h200",
            &[
                ("", "sm_75 sm_90"),
                ("CUDA_VISIBLE_DEVICES=", ""),
                ("CUDA_VISIBLE_DEVICES=-1,0", ""),
                ("CUDA_VISIBLE_DEVICES=2", ""),
                ("CUDA_VISIBLE_DEVICES=0,0", ""),
                ("CUDA_VISIBLE_DEVICES=GPU-2222", "sm_90"),
                ("CUDA_VISIBLE_DEVICES=GPU-", ""),
                ("CUDA_VISIBLE_DEVICES=MIG-GPU-2222/1/0", "sm_90"),
                ("CUDA_VISIBLE_DEVICES=1,-1,0 CUDA_DEVICE_ORDER=PCI_BUS_ID", "sm_90"),
                ("CUDA_VISIBLE_DEVICES=0 CUDA_DEVICE_ORDER=PCI_BUS_ID HIP_VISIBLE_DEVICES=1", "sm_75"),
                // The files say neither which GPU is the fastest nor which one holds a MIG instance.
                ("CUDA_VISIBLE_DEVICES=0", "sm_75 sm_90"),
                ("CUDA_VISIBLE_DEVICES=MIG-3333", "sm_75 sm_90"),
            ],
        );
    }

    #[test]
    fn the_driver_is_read_from_either_kernel_module() {
        let driver = |machine| found(machine, "CUDA_VISIBLE_DEVICES=").unwrap().driver;
        assert_eq!(driver("t4-h200").as_deref(), Some("580.178.04"));
        assert_eq!(driver("unknown-model").as_deref(), Some("570.26"));
        assert_eq!(driver("mi210-rx6700"), None);
    }
}
