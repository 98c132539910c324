//! The members of a library from `--emit-static-lib` share one fat binary.

use std::collections::BTreeSet;

use fatlint::Report;
use serde_json::{Value, json};

use crate::check;
use crate::run::Sandbox;
use crate::support::synthetic::{Module, host, instantiations, module, static_library};
use crate::support::{find, fixture, patched};

fn findings_in(report: &Report, path: &str) -> Vec<String> {
    let findings = report.findings.iter().filter(|finding| finding.path == path);
    findings.map(|one| format!("{:?}", (one.rule, one.cause, &one.targets, &one.symbols))).collect()
}

#[test]
fn a_members_share_gives_the_findings_of_the_whole_fat_binary() {
    let mut random = fastrand::Rng::with_seed(18);
    let (wide, narrow) = (instantiations(64, 12), instantiations(32, 12));
    let (mut sound, mut rules) = (0, BTreeSet::new());
    for _ in 0..100 {
        let mut kernels = || -> Vec<&String> {
            let kept = |(wide, narrow)| match random.u8(..20) {
                0 => None,
                1 => Some(narrow),
                _ => Some(wide),
            };
            wide.iter().zip(&narrow).filter_map(kept).collect()
        };
        let fat_binary = module(&wide, &[("gfx90a", &kernels()), ("gfx1030", &kernels())]).fat_binary;
        let member = |own: &[String]| {
            // Now and then the first handle bears the name of any member's kernel.
            let symbol = if random.u8(..8) == 0 { random.choice(&wide).unwrap() } else { &own[0] };
            Module { registered: own.into(), host_symbols: vec![symbol.clone()], ..Module::default() }
        };
        let members: Vec<Module> = wide.chunks(3).map(member).collect();
        let library = check(&static_library(&fat_binary, &members));
        assert!(library.is_complete());
        for (number, member) in members.into_iter().enumerate() {
            let whole = check(&host(&[Module { fat_binary: fat_binary.clone(), ..member }]));
            assert_eq!(findings_in(&library, &format!("input!{number}.o")), findings_in(&whole, "input"));
            sound += usize::from(whole.findings.is_empty());
            rules.extend(whole.findings.iter().map(|finding| finding.rule.name()));
        }
    }
    assert!(sound > 100, "{sound}");
    assert_eq!(Vec::from_iter(rules), ["handle-mismatch", "missing-kernel", "partial-kernel"]);
}

#[test]
fn the_fat_binary_is_counted_and_extracted_once() {
    let library = fixture("two_sources-rdc-static-library.a");
    let sandbox = Sandbox::with(&[("lib.a", &library)]);
    let listing = sandbox.run(&["list", "--symbols", "--format", "json", "lib.a"]).json();
    let files = listing["files"].as_array().unwrap();
    let (device, hosts): (Vec<&Value>, Vec<&Value>) =
        files.iter().partition(|file| file["device_only"] == true);
    assert_eq!((device.len(), hosts.len()), (1, 2));
    for file in hosts {
        assert_eq!((&file["stored_bytes"], &file["targets"]), (&json!(0), &device[0]["targets"]));
        assert!(file["symbols"].as_array().unwrap().iter().all(|symbol| symbol["registered"] == true));
    }
    let totals = listing["totals"].as_array().unwrap();
    assert!(totals.iter().all(|total| total["modules"] == 1));
    assert_eq!(sandbox.run(&["extract", "lib.a", "-o", "out"]).exits(0).stdout.lines().count(), totals.len());
}

#[test]
fn members_are_paired_though_a_rebuild_renames_them() {
    let old = fixture("two_sources-rdc-static-library.a");
    let archive = object::read::archive::ArchiveFile::parse(&*old).unwrap();
    // This also turns their order around.
    let rename = |new: Vec<u8>, name: &[u8]| {
        let (stem, hash) = name.strip_suffix(b".o").unwrap().split_last_chunk::<6>().unwrap();
        let hash = u32::from_str_radix(str::from_utf8(hash).unwrap(), 16).unwrap();
        patched(&new, find(&new, name) + stem.len(), format!("{:06x}", hash ^ 0xff_ffff).as_bytes())
    };
    let new = archive.members().map(|member| member.unwrap().name()).fold(old.clone(), rename);
    let sandbox = Sandbox::with(&[("old.a", &old), ("new.a", &new)]);
    sandbox.run(&["diff", "old.a", "new.a"]).exits(0).says("Compared 3 files; 0 changed");
}
