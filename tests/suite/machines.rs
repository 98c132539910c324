//! GPUs by the names that tools print, and `--gpu native`.

use fatlint::Gpu;

use crate::run::{Output, command, machine};
use crate::support::prebuilt;

fn error(typed: &str) -> String {
    Gpu::parse_list(typed).unwrap_err().to_string()
}

#[test]
fn printed_names_give_their_product() {
    for (printed, wanted) in [
        ("NVIDIA RTX 6000 Ada Generation", "RTX 6000 Ada (sm_89)"),
        ("rtx6000ada", "RTX 6000 Ada (sm_89)"),
        ("NVIDIA RTX 4000 SFF Ada Generation", "RTX 4000 Ada (sm_89)"),
        ("NVIDIA RTX PRO 6000 Blackwell Max-Q Workstation Edition", "RTX PRO 6000 (sm_120)"),
        ("Quadro RTX 5000 with Max-Q Design", "Quadro RTX 5000 (sm_75)"),
        ("NVIDIA A100-SXM4-40GB MIG 1g.5gb", "A100 (sm_80)"),
        ("NVIDIA A100-PG509-200", "A100 (sm_80)"),
        ("A100 80 GB", "A100 (sm_80)"),
        ("NVIDIA GH200 144G HBM3e", "GH200 (sm_90)"),
        ("NVIDIA H100 NVL (UUID: GPU-1111)", "H100 (sm_90)"),
        ("NVIDIA H20-3e", "H20 (sm_90)"),
        ("NVIDIA A10-24Q", "A10 (sm_86)"),
        ("NVIDIA A10G", "A10G (sm_86)"),
        ("A4000", "RTX A4000 (sm_86)"),
        ("Tesla V100S-PCIE-32GB", "V100S (sm_70)"),
        ("NVIDIA GeForce RTX 3050Ti Laptop GPU", "RTX 3050 Ti (sm_86)"),
        ("NVIDIA GeForce RTX 3050 A Laptop GPU", "RTX 3050 A (sm_89)"),
        ("NVIDIA GeForce RTX 5090 D v2", "RTX 5090 D (sm_120)"),
        ("NVIDIA® GeForce RTX™ 4090", "RTX 4090 (sm_89)"),
        ("NVIDIA TITAN X (Pascal)", "Titan X Pascal (sm_61)"),
        ("Jetson AGX Thor", "Jetson Thor (sm_110)"),
        ("NVIDIA Jetson Orin Nano Developer Kit", "Jetson Orin Nano (sm_87)"),
        ("Orin", "Jetson Orin (sm_87)"),
        ("AMD Radeon(TM) 780M Graphics", "Radeon 780M (gfx1103)"),
        ("AMD Ryzen 7 7840U w/ Radeon 780M Graphics", "Radeon 780M (gfx1103)"),
        ("AMD RYZEN AI MAX+ PRO 395", "Ryzen AI Max+ 395 (gfx1151)"),
        ("AMD Instinct MI250X / MI250", "MI250X (gfx90a)"),
        ("AMD Instinct MI300X VF", "MI300X (gfx942)"),
        ("AMD Radeon RX 6800M", "RX 6800M (gfx1031)"),
        ("AMD Radeon RX 6750 GRE 10GB", "RX 6750 GRE 10GB (gfx1032)"),
        ("AMD Radeon RX 7900 XTX (RADV NAVI31)", "RX 7900 XTX (gfx1100)"),
        ("AMD Radeon Pro W7900 Dual Slot", "PRO W7900 (gfx1100)"),
    ] {
        let gpu: Gpu = printed.parse().unwrap();
        assert_eq!(gpu.to_string(), wanted, "{printed}");
        assert_eq!(gpu.product_name(), wanted.split(" (").next());
    }
    assert_eq!("8.9".parse::<Gpu>().unwrap().product_name(), None);
}

#[test]
fn a_name_that_fits_several_chips_is_refused() {
    assert_eq!(
        error("RTX 6000"),
        "`RTX 6000` could be Quadro RTX 6000 (sm_75) or RTX 6000 Ada (sm_89) or RTX PRO 6000 (sm_120); say which"
    );
    for typed in ["RX 6750 GRE", "Titan X", "H100/A100"] {
        assert!(error(typed).ends_with("say which"), "{typed}");
    }
}

#[test]
fn an_unknown_product_is_not_taken_for_a_neighbour() {
    let newer = "MI555X,MI500,RTX 6090,B30,R100,H1000,Radeon 980M,Jetson Atlan Nano,RX 9070M,gfx1104,sm_91";
    let namesakes = "GTX 580,GeForce 840M,Radeon Pro 5600M,RTX 5500,AMD Radeon Graphics,MI250/MI999";
    for typed in newer.split(',').chain(namesakes.split(',')) {
        assert_eq!(
            error(typed),
            format!("unknown GPU `{typed}`; name a known product, or a target such as sm_90 or gfx942")
        );
    }
    for (typed, meant) in [("RXT 4090", "RTX 4090"), ("Instict MI210", "MI210"), ("MI30X", "MI300X")] {
        assert!(error(typed).ends_with(&format!("did you mean {meant}?")), "{typed}");
    }
}

fn check_native(name: &str, variables: &[(&str, &str)], file: &str) -> Output {
    let mut command = command(&prebuilt());
    command.envs(machine(name)).envs(variables.iter().copied());
    Output::of(command.args([file, "--gpu", "native"]), b"")
}

#[test]
fn native_takes_the_visible_gpus() {
    check_native("t4-h200", &[], "cuda.so").exits(1).says("T4 (sm_75)");
    check_native("t4-h200", &[("CUDA_VISIBLE_DEVICES", "GPU-2222")], "cuda.so").exits(0);
    check_native("mi210-rx6700", &[], "clean.so").exits(1).says("gfx1031");
    check_native("mi210-rx6700", &[("HIP_VISIBLE_DEVICES", "0")], "clean.so").exits(0);
}

#[test]
fn native_never_guesses() {
    check_native("unknown-model", &[], "cuda.so").exits(2).says("`NVIDIA Z900`").says("compute_cap");
    check_native("t4-h200", &[("CUDA_VISIBLE_DEVICES", "")], "cuda.so").exits(2).says("no GPU");
    check_native("without-gpus", &[], "cuda.so").exits(2).says("no GPU");
}
