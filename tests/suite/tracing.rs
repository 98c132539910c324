//! Constructors as instrumentation, newer instructions, linkers and a static runtime leave them.

use fatlint::Options;

use crate::support::{self, patched};

#[test]
fn every_style_gives_up_all_of_its_names() {
    let files: Vec<_> = std::fs::read_dir(support::topic("tracing")).unwrap().map(Result::unwrap).collect();
    assert_eq!(files.len(), 13);
    for file in files {
        let report = fatlint::check_path(file.path(), &Options::default());
        let read = &report.files[0];
        assert_eq!((report.exit_code(), read.kernels, read.variables), (0, 2, 2), "{read:?}");
    }
}

#[test]
fn a_damaged_table_of_packed_relocations_is_refused() {
    let library = support::built("tracing", "packed.so");
    let count = support::find(&library, b"APS2") + 4;
    let refusal = |count_and_more: &[u8]| {
        let report =
            fatlint::check_bytes("packed.so", &patched(&library, count, count_and_more), &Options::default());
        assert_eq!(report.exit_code(), 2);
        format!("{:?}", report.files)
    };
    assert!(refusal(&[0xff, 0xff, 0xff, 0xff, 0x3f]).contains("more than the file has room for"));
    assert!(refusal(&[1, 0, 2, 0]).contains("larger than its table"));
}
