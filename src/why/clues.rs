//! What an error line, a log or a bare name says about the failure.

use std::collections::BTreeSet;

use regex::bytes::Captures;

use super::names;
use super::symptom::Symptom;
use crate::gpu::{Driver, Gpu, Processor, Target};
use crate::name::Pattern;
use crate::text;

/// A log that repeats thousands of names has its answer in the first ones.
const MOST_OF_A_KIND: usize = 64;

#[derive(Default)]
pub struct Clues {
    pub symptoms: BTreeSet<Symptom>,
    /// Kernels and device variables.
    pub names: Vec<Pattern>,
    pub undefined: Vec<Undefined>,
    /// The shared libraries that the dynamic linker did not find.
    pub needed: Vec<String>,
    /// The files that a library could not open.
    pub side_files: Vec<SideFile>,
    /// The size of the block that was refused.
    pub threads: Option<u32>,
    /// The text around the first error and at the end, where tracebacks and a kernel's last words are.
    pub excerpt: String,
    gpus: Best<Gpu>,
    drivers: Best<Driver>,
}

/// A symbol that a linker could not find.
pub struct Undefined {
    pub symbol: Pattern,
    /// Its symbol version, which NVIDIA's libraries name after themselves.
    pub library: Option<String>,
    /// The object that wants it. A device link names that, and the host's symbols do not show it.
    pub user: Option<String>,
}

/// A file that rocBLAS or one of its relatives could not open.
#[derive(PartialEq)]
pub struct SideFile {
    pub path: String,
    /// The name that the library signs its messages with.
    pub printer: Option<String>,
}

/// What the most trusted message said, of those that said anything.
struct Best<T> {
    /// That message's place in the table.
    rank: usize,
    values: Vec<T>,
}

impl<T> Default for Best<T> {
    fn default() -> Self {
        Self { rank: usize::MAX, values: Vec::new() }
    }
}

impl<T: PartialEq> Best<T> {
    fn offer(&mut self, rank: usize, value: impl FnOnce() -> Option<T>) {
        if rank > self.rank {
            return;
        }
        let Some(value) = value() else { return };
        if rank < self.rank {
            *self = Self { rank, values: vec![value] };
        } else {
            add_once(&mut self.values, value);
        }
    }
}

impl Clues {
    pub fn parse(text: &str) -> Self {
        // Reading from memory cannot fail.
        super::log::read(text.as_bytes()).unwrap_or_default()
    }

    /// Whether it holds no message that is known, and no name.
    pub fn is_unknown(&self) -> bool {
        self.names.is_empty() && self.symptoms.is_empty()
    }

    pub fn has(&self, symptom: Symptom) -> bool {
        self.symptoms.contains(&symptom)
    }

    pub(super) fn has_a_failure(&self) -> bool {
        self.symptoms.iter().any(|symptom| !symptom.is_often_harmless())
    }

    pub fn gpus(&self) -> &[Gpu] {
        &self.gpus.values
    }

    pub fn driver(&self) -> Option<Driver> {
        self.drivers.values.first().copied()
    }

    pub(super) fn take_groups(&mut self, found: &Captures, rank: usize) {
        let group = |name: &str| found.name(name).map(|group| text::lossy(group.as_bytes()));
        let owned = |name: &str| group(name).map(String::from);
        self.gpus.offer(rank, || gpu(&group("gpu")?));
        self.gpus.offer(rank, || overridden_gpu(&group("override")?));
        self.drivers.offer(rank, || driver(&group("driver")?));
        self.threads = self.threads.or_else(|| threads(&group("threads")?));
        if let Some(name) = group("name") {
            self.add_name(&name);
        }
        if let Some(symbol) = group("symbol") {
            self.add_undefined(&symbol, owned("library"), owned("user"));
        }
        if let Some(needed) = group("needed") {
            add_once(&mut self.needed, text::path::file_name(&needed).into());
        }
        if let Some(path) = group("path") {
            add_once(
                &mut self.side_files,
                SideFile { path: path.replace('\\', "/"), printer: owned("printer") },
            );
        }
    }

    pub(super) fn finish(&mut self, excerpt: String) {
        if self.has_a_failure() {
            self.symptoms.retain(|symptom| !symptom.is_often_harmless());
            self.needed.clear();
        }
        if self.is_unknown() {
            names::bare(&excerpt).into_iter().for_each(|name| self.add_name(name));
        }
        self.excerpt = excerpt;
    }

    fn add_name(&mut self, text: &str) {
        let known = self.names.iter();
        self.names.extend(new_name(known, text));
    }

    fn add_undefined(&mut self, text: &str, library: Option<String>, user: Option<String>) {
        let symbol = new_name(self.undefined.iter().map(|known| &known.symbol), text);
        self.undefined.extend(symbol.map(|symbol| Undefined { symbol, library, user }));
    }
}

fn add_once<T: PartialEq>(values: &mut Vec<T>, value: T) {
    if values.len() < MOST_OF_A_KIND && !values.contains(&value) {
        values.push(value);
    }
}

fn new_name<'p>(mut known: impl ExactSizeIterator<Item = &'p Pattern>, text: &str) -> Option<Pattern> {
    let name = names::leading(text.trim_matches(['"', '\'', ' ']).trim_start_matches('`'));
    let is_new = known.len() < MOST_OF_A_KIND && known.all(|pattern| pattern.text != name);
    (is_new && !name.is_empty()).then(|| Pattern::new(name))
}

/// A target, a compute capability, or a product's name that other words may follow.
fn gpu(text: &str) -> Option<Gpu> {
    let id = text.trim_end_matches(':').to_lowercase();
    if id.starts_with("gfx") {
        // The runtime asks for a GPU's generic target too, which says nothing new.
        return Some(Gpu::reported(&id))
            .filter(|gpu| !gpu.target().is_generic() && gpu.target().amd_version().is_some());
    }
    let text = text.replace(", minor=", ".");
    let ends = [text.len()].into_iter().chain(text.rmatch_indices(' ').map(|(at, _)| at));
    ends.map(|end| &text[..end]).find_map(|start| start.parse().ok())
}

/// `gfx1030` for `10.3.0`.
fn overridden_gpu(version: &str) -> Option<Gpu> {
    let numbers: Vec<u32> = version.split('.').map(str::parse).collect::<Result<_, _>>().ok()?;
    let has_it = |name: &&str| Target::new(name).amd_version().is_some_and(|own| own[..] == numbers);
    Processor::all().iter().map(|processor| processor.name).find(has_it).map(Gpu::reported)
}

fn driver(text: &str) -> Option<Driver> {
    match text.parse::<u32>() {
        // cudaDriverGetVersion gives 12040 for 12.4.
        Ok(number @ 1000..) => format!("{}.{}", number / 1000, number % 1000 / 10).parse().ok(),
        _ => text.parse().ok(),
    }
}

/// 1024 for `32, 32, 1`.
fn threads(sides: &str) -> Option<u32> {
    sides.split(',').try_fold(1u32, |all, side| all.checked_mul(side.trim().parse().ok()?))
}

#[cfg(test)]
mod tests {
    use super::Clues;

    #[test]
    fn each_program_names_its_gpu_and_driver_in_its_own_way() {
        for (log, expected) in [
            ("| NVIDIA-SMI 550.54.14  Driver Version: 550.54.14  CUDA Version: 12.4 |", "12.4"),
            ("| NVIDIA-SMI 610.43.02  KMD Version: 610.43.02  CUDA UMD Version: 13.3 |", "13.3"),
            ("|   0  NVIDIA A100-SXM4-80GB   On |\n|   1  Tesla T4   Off | 0000:01 |", "sm_80 sm_75"),
            ("|   0  NVIDIA GeForce RTX 4060 ...  WDDM  |", "sm_89"),
            ("name, compute_cap, driver_version\nNVIDIA Z9, 9.0, 580.178.04", "sm_90 13.0"),
            ("GPU models and configuration : GPU 0: NVIDIA L4\nNvidia driver version : 535.1", "sm_89 12.2"),
            ("GPU models and configuration: AMD Radeon Graphics (gfx1151)", "gfx1151"),
            ("_CudaDeviceProperties(name='Z9', major=8, minor=6, total_memory=1MB)", "sm_86"),
            ("_CudaDeviceProperties(name='AMD Radeon Graphics', major=11, minor=0, total", ""),
            ("The NVIDIA driver on your system is too old (found version 11040).", "11.4"),
            ("  Device 0: NVIDIA Z9, compute capability 8.6, VMM: yes", "sm_86"),
            ("  Device 0: AMD Radeon RX 7900 XTX, compute capability 11.0, VMM: no", "gfx1100"),
            ("  Device 0: AMD Radeon Graphics, gfx906:sramecc+:xnack- (0x906)", "gfx906:sramecc+:xnack-"),
            ("id=0 library=cuda variant=v12 compute=8.9 driver=12.4 name=x", "sm_89 12.4"),
            ("id=0 library=rocm compute=11.0 driver=6.3", ""),
            ("name: GeForce GTX 1070 computeCapability: 6.1", "sm_61"),
            ("Highest compute capability among GPUs detected: 7.5", "sm_75"),
            ("Device: cuda:0 NVIDIA GeForce RTX 5090 : cudaMallocAsync", "sm_120"),
            ("Copyright (c) 2005-2024 NVIDIA Corporation\nnvidia-cublas-cu12 12.1", ""),
            ("on my RTX5080, and a Radeon RX 6700 XT", "sm_120 gfx1031"),
            ("id=0 library=CUDA compute=8.6 name=CUDA0 libdirs=ollama driver=13.0 pci_id=0", "sm_86 13.0"),
            ("device: 0, GPU Compute Capability: 6.1, Driver API Version: 12.2, Runtime", "sm_61 12.2"),
            (
                "WARNING: running kernels compiled for compute capability 7.0 on device with compute capability 8.6",
                "sm_86",
            ),
            ("env=\"map[HSA_OVERRIDE_GFX_VERSION:10.3.0]\"\nlibrary=rocm compute=gfx1031", "gfx1030"),
            ("env=\"map[HSA_OVERRIDE_GFX_VERSION: A:1.2.3]\"\nlibrary=rocm compute=gfx1031", "gfx1031"),
            ("HSA_OVERRIDE_GFX_VERSION=9.0.10 ./app", "gfx90a"),
            ("Device 0: Radeon, gfx1031\ntry HSA_OVERRIDE_GFX_VERSION=10.3.0", "gfx1031"),
            // The target that was asked for counts for more than the machine's other GPUs.
            ("  Name: gfx1036\nMissing CO for these ISAs - \n:1: amdgcn-amd-amdhsa--gfx1100", "gfx1100"),
        ] {
            let clues = Clues::parse(log);
            let gpus = clues.gpus().iter().map(|gpu| gpu.target().to_string());
            let found: Vec<String> = gpus.chain(clues.driver().map(|driver| driver.to_string())).collect();
            assert_eq!(found.join(" "), expected, "{log}");
        }
    }

    #[test]
    fn programs_that_test_the_gpu_themselves_refuse_it_in_their_own_words() {
        for (log, expected) in [
            ("what():  This program was not compiled for SM 75 \n: cudaErrorInvalidDevice", "no-code sm_75"),
            (
                "ERROR: running kernels compiled for compute capability 8.0 on device with compute capability 7.0 is",
                "no-code sm_70",
            ),
            (
                "WARNING: running kernels compiled for compute capability 7.0 on device with compute capability 8.0",
                "sm_80",
            ),
            ("Kokkos::Cuda::initialize ERROR: likely mismatch of architecture", "no-code"),
            (
                "does not include support for the CUDA architecture of the\nGPU ID #0 (compute\ncapability 6.1)",
                "no-code sm_61",
            ),
            ("is Pascal, which is not compatible with Paddle installation with arch: 70 75", "no-code"),
            (
                "Ignoring visible gpu device (device: 0) with AMDGPU version : gfx1102. The supported",
                "no-code gfx1102",
            ),
            (
                "Ignoring visible gpu device (device: 0) with Cuda compute capability 3.7. The minimum",
                "no-code sm_37",
            ),
            ("Ignoring visible gpu device (device: 1) with Cuda multiprocessor count: 4.", ""),
            (
                "compute capability not in compiled architectures\" device=Z9 cc=1200 archs=[750]",
                "no-code sm_120",
            ),
            ("no rocblas support for gfx target\" device=ROCm0 gfx_target=gfx1031", "tensile gfx1031"),
            ("msg=\"amdgpu is not supported\" gpu=0 gpu_type=gfx1103 library=/a", "tensile gfx1103"),
            ("msg=\"NVIDIA driver too old\" device=Z9 compute=6.1 driver=535", "old-driver sm_61"),
            ("Cuda driver error 209 in call at file 'nvd_kernel.h'", "no-code"),
            ("aborting with error : HSA_STATUS_ERROR_ILLEGAL_INSTRUCTION", "foreign-code"),
            ("aborting with error : HSA_STATUS_ERROR_MEMORY_APERTURE_VIOLATION", "bad-access"),
            ("Memory Fault Error [host: a, faulting addr: 0x10, kernel: _Z1kPi]", "bad-access _Z1kPi"),
            ("Memory Fault Error [host: a, faulting addr: 0x10, kernel: <unknown>]", "bad-access"),
        ] {
            assert_eq!(summary(log), expected, "{log}");
        }
    }

    #[test]
    fn what_is_often_harmless_counts_only_without_another_failure() {
        let slow =
            "TensorFlow was not built with CUDA kernel binaries compatible with compute capability 9.0.";
        assert_eq!(summary(slow), "compiled-at-load sm_90");
        assert_eq!(summary(&format!("{slow}\nCUDA_ERROR_ILLEGAL_ADDRESS")), "bad-access sm_90");
        let absent = "libnvinfer.so.7: cannot open shared object file: No such file or directory";
        assert_eq!(summary(&format!("OSError: {absent}")), "no-library");
        assert_eq!(summary(&format!("OSError: {absent}\ninvalid device function")), "no-name");
        assert_eq!(summary(&format!("Could not load dynamic library; dlerror: {absent}")), "");
    }

    fn summary(log: &str) -> String {
        let clues = Clues::parse(log);
        let symptoms = clues.symptoms.iter().map(|symptom| symptom.name());
        let gpus = clues.gpus().iter().map(|gpu| gpu.target().as_str());
        let names = clues.names.iter().map(|name| name.text.as_str());
        Vec::from_iter(symptoms.chain(gpus).chain(names)).join(" ")
    }

    #[test]
    fn each_linker_names_the_symbol_in_its_own_way() {
        for (log, symptom, symbol) in [
            ("a.o:(.text+0x8): undefined reference to `void f<int>(int*)'", "link", "void f<int>(int*)"),
            ("undefined reference to ‘cudaFree@libcudart.so.12’", "link", "cudaFree"),
            ("ld.lld: error: undefined hidden symbol: __hip_fatbin_12", "link", "__hip_fatbin_12"),
            ("ImportError: /a/b.so: undefined symbol: cudaFree, version libcudart.so.12", "load", "cudaFree"),
            ("ld.lld: error: undefined symbol: cudaFree@libcudart.so.12", "link", "cudaFree"),
            ("mold: error: undefined symbol: void f<int>(int*)", "link", "void f<int>(int*)"),
            ("mold: error: undefined symbol: lib.a(b.o): ns::f(int)", "link", "ns::f(int)"),
            ("error: undefined reference to 'cudaFree', version 'libcudart.so.12'", "link", "cudaFree"),
            ("R_X86_64_PC32 against undefined hidden symbol `__hip_fatbin' can not", "link", "__hip_fatbin"),
            (
                "b.so: symbol f_12, version a.so.1 not defined in file a.so.1 with link time reference",
                "load",
                "f_12",
            ),
            (
                "b.so: symbol f_12 version a.so.1 not defined in file a.so.1 with link time reference",
                "load",
                "f_12",
            ),
            ("./app: symbol lookup error: ./app: undefined symbol: _Z1fv", "load", "_Z1fv"),
            (
                "error LNK2019: unresolved external symbol cudaFree referenced in function my_main",
                "link",
                "cudaFree",
            ),
            (
                r#"error LNK2019: unresolved external symbol "void f(void)" (?f@@YAXXZ) ref"#,
                "link",
                "?f@@YAXXZ",
            ),
            (
                r#"error LNK2001: Nicht aufgelöstes externes Symbol "__cudaRegisterVar"."#,
                "link",
                "__cudaRegisterVar",
            ),
        ] {
            let clues = Clues::parse(log);
            let symptoms: Vec<&str> = clues.symptoms.iter().map(|one| one.name()).collect();
            let symbols: Vec<&str> = clues.undefined.iter().map(|one| one.symbol.text.as_str()).collect();
            assert_eq!((symptoms, symbols), (vec![symptom], vec![symbol]), "{log}");
        }
    }
}
