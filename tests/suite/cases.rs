//! The prebuilt cases, and what the rules say about them.

use fatlint::{Cause, Rule};
use goblin::elf::section_header::SHT_SYMTAB;
use object::Object;
use serde_json::json;

use crate::run::{self, Sandbox, fatlint};
use crate::support::synthetic::{self, instantiations};
use crate::support::{find, fixture, patched, prebuilt, without_section_headers};
use crate::{assert_says, check};

#[test]
fn every_prebuilt_case_gives_its_expected_findings() {
    assert!(run::check_answers(&prebuilt()) > 90);
}

#[test]
fn an_answer_with_another_kernel_or_target_is_wrong() {
    let report = check(&fixture("wave.so"));
    let holds = |names: &[&str], targets: &[&str]| {
        let finding = json!({"verdict": "error missing-kernel", "names": names, "targets": targets});
        let answer = json!({"findings": [finding], "unchecked": false});
        serde_json::from_value::<run::Answer>(answer).unwrap().check(&report).is_ok()
    };
    assert!(holds(&["fold<64>"], &["gfx1030"]));
    assert!(!holds(&["fold<32>"], &["gfx1030"]));
    assert!(!holds(&["fold<64>", "other"], &["gfx1030"]));
    assert!(!holds(&[], &["gfx1030"]));
    assert!(!holds(&["fold<64>"], &["gfx90a"]));
    assert!(!holds(&["fold<64>"], &["gfx1030", "gfx90a"]));
}

#[test]
#[cfg(all(target_os = "linux", target_arch = "x86_64"))]
fn the_tracer_recovers_what_running_the_constructors_registers() {
    let libraries = [
        "styles-O0.so",
        "styles-large-model.so",
        "styles-rdc.so",
        "styles-rdc-new-driver.so",
        "two_sources-rdc.so",
        "textures-linux22.so",
    ];
    run::check_against_recorder(&prebuilt(), &libraries);
}

#[test]
fn findings_say_what_differs() {
    for (file, text) in [
        ("wave.so", "wave size, which is 64 in the host pass and 32 on gfx1030"),
        ("wave-lines.so", "wave_template_arg.hip:12"),
        (
            "arch_typedef-linux22.so",
            "parameter 1 is tiny_b const* on the host and tiny_a const* on the device",
        ),
        ("lambda_wrong_kernel-linux22.so", "{lambda()#2}, int*) resolves, but may run another lambda's code"),
        (
            "msvc_callconv-windows22.dll",
            "a calling convention is sysv_abi on the host and the default on the device",
        ),
        ("old_msvc_names-windows22.dll", "axpy(double, double const*, double*)"),
        ("var_size-linux22.so", "256 bytes on the host, but 128 on gfx1030"),
        ("arg_layout_ifdef-windows22.dll", "parameter 1 (job) is 16 bytes on the host and 8 on gfx90a"),
        ("arg_layout_per_gpu-linux22.so", "parameter 1 (vote) is 4 bytes on gfx1030 and 8 on gfx90a"),
        ("swapped_names-linux22.so", "symbol  grow(int*)"),
        ("by_value_types-linux22.so", "known from debug info for 3 of 9 kernels"),
    ] {
        fatlint(&[file]).says(text);
    }
}

#[test]
fn a_debug_file_is_used_only_if_it_belongs() {
    let debug = fixture("arg_layout_ifdef-debug-link.debug");
    let sandbox = Sandbox::with(&[
        ("a.so", &fixture("arg_layout_ifdef-debug-link.so")),
        ("symbols/arg_layout_ifdef-debug-link.debug", &debug),
    ]);
    sandbox.run(&["a.so"]).exits(0);
    sandbox.run(&["a.so", "--debug-dir", "symbols"]).exits(1).says("argument-layout");
    sandbox.write("arg_layout_ifdef-debug-link.debug", [&debug[..], b"another build"].concat());
    sandbox.run(&["a.so"]).exits(0).says("is not this build's debug info");
    sandbox.write("a.dll", fixture("arg_layout_ifdef-windows22.dll"));
    sandbox.write("a.pdb", fixture("host_names-windows22.pdb"));
    sandbox.run(&["a.dll"]).exits(0).says("a.pdb is not this build's debug info");
}

#[test]
fn a_bigobj_coff_file_reads_like_a_plain_one() {
    let plain = fixture("styles-windows.obj");
    let number = |at: usize| u32::from_le_bytes(plain[at..at + 4].try_into().unwrap());
    let (sections, symbols, count) = (number(2) as u16 as usize, number(8) as usize, number(12) as usize);
    let class = b"\xc7\xa1\xba\xd1\xee\xba\xa9\x4b\xaf\x20\xfa\xf6\x6a\xa4\xdc\xb8";
    let counts = [sections, symbols + 36, count].map(|field| (field as u32).to_le_bytes()).concat();
    let mut big =
        [&b"\0\0\xff\xff\x02\0\x64\x86\0\0\0\0"[..], class, &[0; 16], &counts, &plain[20..symbols]].concat();
    for pointer in (0..sections)
        .flat_map(|index| [20, 24].map(|field| 20 + 40 * index + field))
        .filter(|at| number(*at) != 0)
    {
        big = patched(&big, pointer + 36, &(number(pointer) + 36).to_le_bytes());
    }
    let mut auxiliary = 0;
    for record in plain[symbols..][..18 * count].chunks(18) {
        let section = i32::from(i16::from_le_bytes([record[12], record[13]])).to_le_bytes();
        big.extend(if auxiliary > 0 {
            [record, &[0; 2]].concat()
        } else {
            [&record[..12], &section, &record[14..]].concat()
        });
        auxiliary = if auxiliary > 0 { auxiliary - 1 } else { record[17] };
    }
    big.extend(&plain[symbols + 18 * count..]);
    assert_eq!(serde_json::to_value(check(&big)).unwrap(), serde_json::to_value(check(&plain)).unwrap());
}

#[test]
fn a_library_reads_the_same_without_its_section_headers() {
    for name in
        ["wave.so", "styles-O0.so", "styles-arm64.so", "styles-rdc.so", "cuda.so", "textures-linux22.so"]
    {
        let whole = fixture(name);
        let bare = without_section_headers(&whole);
        assert_eq!(object::File::parse(&*bare).unwrap().sections().count(), 0);
        let [whole, bare] = [whole, bare].map(|bytes| check(&bytes));
        assert!(whole.files[0].kernels > 0);
        assert_eq!(serde_json::to_value(bare).unwrap(), serde_json::to_value(whole).unwrap(), "{name}");
    }
}

#[test]
fn a_name_in_a_neighbouring_module_is_still_missing() {
    let report = check(&synthetic::host(&[
        synthetic::module(&["a"], &[("gfx90a", &["b"])]),
        synthetic::module(&["c"], &[("gfx90a", &["a", "c"])]),
    ]));
    assert_eq!(report.findings[0].cause, Some(Cause::Absent));
    assert!(report.findings[0].symbols[0].detail.as_ref().unwrap().starts_with("module 1 has it"));
}

#[test]
fn a_local_variable_is_not_exported() {
    let library = fixture("clean.so");
    let code = &library[find(&library[4..], b"\x7fELF") + 4..];
    let device = goblin::elf::Elf::parse(code).unwrap();
    let index = device.syms.iter().position(|symbol| &device.strtab[symbol.st_name] == "table").unwrap();
    let table =
        device.section_headers.iter().find(|header| header.sh_type == SHT_SYMTAB).unwrap().sh_offset as usize;
    let report = check(&patched(&library, library.len() - code.len() + table + 24 * index + 4, &[1]));
    assert_eq!(
        (report.findings[0].rule, report.findings[0].cause),
        (Rule::MissingVariable, Some(Cause::NotExported))
    );
}

#[test]
fn thousands_of_missing_instantiations_each_find_their_own_twin() {
    let (host, device) = (instantiations(64, 3000), instantiations(32, 3000));
    let report = check(&synthetic::host(&[synthetic::module(&host, &[("gfx1030", &device)])]));
    let twins: Vec<&str> =
        report.findings[0].symbols.iter().map(|symbol| symbol.device_name.as_deref().unwrap()).collect();
    assert_eq!(twins, device);
}

#[test]
fn names_that_demangle_alike_are_shown_raw() {
    let [host, device] = ["_Z1kIZ2govE4cell_0EvPi", "_Z1kIZ2govE4cellEvPi"];
    let sandbox =
        Sandbox::with(&[("a.o", &synthetic::host(&[synthetic::module(&[host], &[("gfx90a", &[device])])]))]);
    sandbox.run(&["a.o"]).exits(1).says(&format!("host    {host}")).says(device);
}

/// Whatever is dropped from whichever target is exactly what is reported.
#[test]
fn random_omissions_are_reported_exactly() {
    let mut random = fastrand::Rng::with_seed(2);
    for _ in 0..200 {
        let names: Vec<String> = (0..random.usize(1..12)).map(|index| format!("kernel{index}")).collect();
        let targets = &["gfx1030", "gfx1100", "gfx906", "gfx90a"][..random.usize(1..5)];
        let kept: Vec<Vec<&String>> =
            targets.iter().map(|_| names.iter().filter(|_| random.u8(..4) > 0).collect()).collect();
        let built: Vec<(&str, &[&String])> =
            targets.iter().copied().zip(kept.iter().map(Vec::as_slice)).collect();
        let report = check(&synthetic::host(&[synthetic::module(&names, &built)]));
        for name in &names {
            let lacking: Vec<&str> = built
                .iter()
                .filter(|(_, kernels)| !kernels.contains(&name))
                .map(|(target, _)| *target)
                .collect();
            let finding = report
                .findings
                .iter()
                .find(|finding| finding.symbols.iter().any(|symbol| symbol.name == *name));
            let rule = if lacking.len() == targets.len() { Rule::MissingKernel } else { Rule::PartialKernel };
            let found = finding.map(|finding| {
                (finding.rule, finding.targets.iter().map(|target| target.as_str()).collect())
            });
            assert_eq!(found, (!lacking.is_empty()).then_some((rule, lacking)));
        }
    }
}

#[test]
fn a_constructor_that_cannot_be_followed_is_unchecked() {
    let with = |detour: &[u8]| {
        synthetic::host(&[synthetic::Module {
            detour: detour.into(),
            ..synthetic::sound(&["k"], &["gfx90a"])
        }])
    };
    assert_says(&with(b"\x90"), 0, "");
    assert_says(&with(b"\xeb\xfe"), 2, "does not finish");
    // A branch on a register that nothing has set, and a module handle lost in a multiplication.
    assert_says(&with(b"\x4d\x85\xe4\x74\x00"), 2, "cannot be followed past");
    assert_says(&with(b"\x48\x0f\xaf\xdb"), 2, "against an unknown module");
}

#[test]
fn a_host_that_is_not_supported_still_has_its_device_code_read() {
    let report = check(&fixture("foreign_host-riscv.so"));
    assert_eq!((report.exit_code(), report.files[0].targets[0].as_str()), (2, "gfx90a"));
}
