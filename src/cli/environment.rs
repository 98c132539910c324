//! What the process's surroundings say: the active Python environment, and this machine's GPUs.

use std::path::PathBuf;

use anyhow::{Result, bail};

use crate::gpu;
use crate::options::Options;

/// The paths in a variable such as `PATH`; none if it is not set.
pub fn paths_in(variable: &str) -> Vec<PathBuf> {
    let list = std::env::var_os(variable).unwrap_or_default();
    std::env::split_paths(&list).filter(|path| !path.as_os_str().is_empty()).collect()
}

/// `python -m fatlint` sets the first variable to its interpreter's folders.
pub fn paths_or_active(named: &[PathBuf]) -> Result<Vec<PathBuf>> {
    let single = |variable| {
        Vec::from_iter(std::env::var_os(variable).filter(|path| !path.is_empty()).map(PathBuf::from))
    };
    let choices =
        [named.to_vec(), paths_in("FATLINT_ENVIRONMENT"), single("VIRTUAL_ENV"), single("CONDA_PREFIX")];
    match choices.into_iter().find(|paths| !paths.is_empty()) {
        Some(paths) => Ok(paths),
        None => {
            bail!("no virtualenv or conda environment is active; name a path, or run `python -m fatlint`")
        }
    }
}

/// Adds this machine's GPUs, and its driver unless one was named. False if it has none.
pub fn take_this_machine(options: &mut Options) -> Result<bool> {
    let machine = gpu::this_machine(|name| std::env::var(name).ok())?;
    if options.cuda.is_none() {
        options.cuda = machine.driver.and_then(|number| number.parse().ok());
    }
    let has_gpus = !machine.gpus.is_empty();
    options.gpus.extend(machine.gpus);
    Ok(has_gpus)
}
