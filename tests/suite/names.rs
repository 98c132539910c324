//! Demangling, and comparing names across ABIs.

use fatlint::{Verdict, compare_names, demangle};

use crate::run::{Output, command, fatlint};
use crate::support::prebuilt;

fn pairs() -> impl Iterator<Item = Vec<&'static str>> {
    include_str!("../../testdata/name_pairs.tsv").lines().skip(1).map(|line| line.split('\t').collect())
}

#[test]
fn known_pairs_compare_rightly_in_both_orders() {
    for pair in pairs() {
        let expected = if pair[0] == "same" { Verdict::Same } else { Verdict::Different };
        assert_eq!(
            [compare_names(pair[1], pair[2]), compare_names(pair[2], pair[1])],
            [expected; 2],
            "{pair:?}"
        );
    }
}

#[test]
fn what_one_abi_drops_cannot_be_told() {
    for (one, other) in [
        ("??@8ba8d245c9eca390356129098dbe9f73@", "_Z1kPi"),
        ("??$t@P6QXF@Z@@YAXXZ", "_Z1tIPFvsEEvv"),
        (
            "??$apply@V<lambda_2>@?0??f@@YAXPEAH@Z@@@YAXV<lambda_2>@?0??f@@YAXPEAH@Z@@Z",
            "_Z5applyIZ1fPiEUliE_EvT_",
        ),
        ("[abi:", "k"),
        ("??$k@H@@YAXH@Z", "_Z1kIiEvN1WIT_E4typeE"),
    ] {
        assert_eq!(compare_names(one, other), Verdict::CannotTell, "{one}");
    }
    assert_eq!(compare_names("_Z1kIZ2govE4cell_0EvPi", "_Z1kIZ2govE4cellEvPi"), Verdict::Different);
    assert_eq!(compare_names("_Z16__device_stub__kPi", "_ZL1kPi.intern.12ab"), Verdict::Same);
}

#[test]
fn all_three_manglings_print() {
    for (name, text) in [
        ("_ZL5localPi.intern.9f3", "local(int*) [.intern.9f3]"),
        ("?k@@YAXPEIBM@Z", "void __cdecl k(float const *__restrict)"),
        ("??$big@$0BAAAAAAAB@@@YAXXZ", "void __cdecl big<4294967297>(void)"),
        ("_Z3redITk3NumiLi64EEvPT_", "void red<int, 64>(int*)"),
        ("_Z1kITkSt8integraliEvT_", "void k<int>(int)"),
        ("_Z1kITkN2ns3NumEiEvT_NS0_1PE", "void k<int>(int, ns::P)"),
        ("?wide@ns@@YAX_L@Z", "ns::wide"),
        ("_ZN4core3fmt5write17h0123456789abcdefE", "core::fmt::write"),
        ("_RNvCs1234_7mycrate6kernel", "mycrate::kernel"),
    ] {
        assert_eq!(demangle(name).as_deref(), Some(text));
    }
    assert_eq!(demangle("plain"), None);
    for damaged in ["??_C@_01A@?$6v@", "?a@@_01A@?$6v@", "?a@@_11A@?$A6@"] {
        assert_eq!(demangle(damaged), None, "{damaged}");
    }
}

#[test]
fn the_command_filters_and_compares() {
    let filtered =
        Output::of(command(&prebuilt()).arg("demangle"), b"call <_Z1kPi>, ?k@@YAXXZ.\r\nwhat? _Zx\n");
    assert_eq!(filtered.stdout, "call <k(int*)>, void __cdecl k(void).\r\nwhat? _Zx\n");
    for (other, code) in [("_Z1kPi", 0), ("_Z1kPj", 1), ("_Z1k!", 2)] {
        fatlint(&["demangle", "--compare", "?k@@YAXPEAH@Z", other]).exits(code);
    }
}

#[test]
fn comparing_mutated_names_is_symmetric() {
    let names: Vec<&str> = pairs().flat_map(|pair| pair.into_iter().skip(1)).collect();
    let mut random = fastrand::Rng::with_seed(3);
    for _ in 0..20_000 {
        let [one, donor] = [(); 2].map(|()| names[random.usize(..names.len())]);
        let other = [&one[..random.usize(..one.len())], &donor[random.usize(..donor.len())..]].concat();
        assert_eq!(compare_names(one, &other), compare_names(&other, one), "{one} {other}");
        assert_eq!(compare_names(&other, &other), Verdict::Same);
    }
}

#[test]
fn the_deepest_names_fit_the_stack_of_an_ordinary_thread() {
    for depth in [150, 300, 1000, 5000] {
        let names = [
            format!("_Z1f{}i{}", "1AI".repeat(depth), "E".repeat(depth)),
            format!("_Z1f{}i", "P".repeat(depth)),
            format!("?f@@YAX{}H@Z", "PEA".repeat(depth)),
        ];
        for name in names {
            assert_ne!(compare_names(&name, "_Z1fv"), Verdict::Same);
        }
    }
}
