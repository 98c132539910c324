//! What the walk tells its caller beside the binaries: owners, plain files and counts.

use std::collections::BTreeMap;
use std::sync::Mutex;

use super::*;
use crate::gap::{Gap, GapKind};
use crate::options::Options;
use crate::settings::Detail;

#[allow(dead_code)]
#[path = "../../tests/support/containers/mod.rs"]
mod containers;
use containers::{
    Item, Members, compress, conda, deb, docker_save, rpm, seven_zip, sif, squashfs, tar, tar_of, zip,
};

const BINARY: &[u8] = b"\x7fELF";

#[derive(Default)]
struct Collector {
    binaries: Mutex<Vec<Origin>>,
    plain: Mutex<Vec<Origin>>,
    gaps: Mutex<Vec<GapKind>>,
}

impl Visitor for Collector {
    fn file(&self, origin: &Origin, _: Format, _: &Contents, _: Option<&StaticLibrary>) {
        self.binaries.lock().unwrap().push(origin.clone());
    }

    fn plain_file(&self, origin: &Origin) {
        self.plain.lock().unwrap().push(origin.clone());
    }

    fn failure(&self, _: &Origin, error: anyhow::Error) {
        self.gaps.lock().unwrap().push(Gap::of(&error).kind);
    }

    fn forget(&self, _: &Origin) {}
}

/// Files in a temporary folder whose name holds the mark of an archive.
struct Tree(tempfile::TempDir);

impl Tree {
    fn of(files: Members) -> Self {
        let tree = Self(tempfile::Builder::new().prefix("wow!").tempdir().unwrap());
        for (name, bytes) in files {
            let path = tree.0.path().join(name);
            fs::create_dir_all(path.parent().unwrap()).unwrap();
            fs::write(path, bytes).unwrap();
        }
        tree
    }

    fn walk_with(&self, names: &[&str], adjust: impl FnOnce(&mut Settings)) -> (Collector, Walked) {
        let paths: Vec<_> = names.iter().map(|name| self.0.path().join(name)).collect();
        let (mut settings, collector) = (Options::default().settings(Detail::Names), Collector::default());
        adjust(&mut settings);
        let walked = walk_paths(&paths.iter().map(|path| &**path).collect::<Vec<_>>(), &settings, &collector);
        (collector, walked)
    }

    /// `FILE: PACKAGE VERSION` for each binary that has an owner, and the names of all packages.
    fn owners(&self, names: &[&str]) -> (Vec<String>, Vec<String>) {
        let (collector, Walked { packages, .. }) = self.walk_with(names, |_| {});
        assert_eq!(collector.gaps.into_inner().unwrap(), []);
        let line = |file: &Origin| {
            let owner = packages.owner(file)?;
            let name = file.path.rsplit(['/', '\\', '!']).next()?;
            Some(format!("{name}: {} {}", owner.name, owner.version.as_deref().unwrap_or("?")))
        };
        let mut lines: Vec<String> = collector.binaries.lock().unwrap().iter().filter_map(line).collect();
        lines.sort();
        (lines, packages.all().iter().map(|package| package.name.clone()).collect())
    }
}

#[test]
fn a_package_file_is_known_by_its_own_metadata() {
    let files: Members = &[("lib/a.so", BINARY)];
    let metadata: Members = &[
        ("my_demo-2.0.dist-info/METADATA", b"Metadata-Version: 2.4\r\nName: my-demo\r\nVersion: 2.0+cu1\r\n"),
        ("my_demo-2.0.dist-info/WHEEL", b""),
        ("my_demo-2.0.dist-info/RECORD", b"lib/a.so,,\n"),
    ];
    let index: Members = &[("info/index.json", br#"{"name": "demo", "version": "2.0"}"#)];
    for (name, bytes, owner) in [
        ("renamed", zip(&[files, metadata].concat()), "my-demo 2.0+cu1"),
        ("renamed", zip(&[files, &metadata[1..]].concat()), "my_demo 2.0"),
        ("bare-3.1-py3-none-any.whl", zip(files), "bare 3.1"),
        ("renamed", deb(files), "demo 1:2.0-3"),
        ("renamed", rpm(files), "demo 2.0"),
        ("renamed", conda(files), "demo 2.0"),
        ("renamed", compress("bz2", &tar(&[files, index].concat())), "demo 2.0"),
    ] {
        let tree = Tree::of(&[
            (&format!("d/{name}"), &bytes),
            ("in.tar", &tar(&[(name, &bytes), ("b.so", BINARY)])),
        ]);
        for (input, named) in [(&*format!("d/{name}"), true), ("d", false), ("in.tar", false)] {
            assert_eq!(tree.owners(&[input]).0, [format!("a.so: {owner}")]);
            let packages = tree.walk_with(&[input], |_| {}).1.packages;
            assert_eq!(packages.all().iter().map(|package| package.named).collect::<Vec<_>>(), [named]);
        }
    }
}

const INSTALLATION: Members = &[
    ("env/lib/site/one_gpu-1.0.dist-info/METADATA", b"Name: one-gpu\nVersion: 1.0\n\nName: not this\n"),
    ("env/lib/site/one_gpu-1.0.dist-info/INSTALLER", b"pip"),
    (
        "env/lib/site/one_gpu-1.0.dist-info/RECORD",
        b"one/a.so,sha256=x,4\r\n\"one/b,\"\"c.so\",,\r\n../../bin/tool,,\r\none_gpu-1.0.dist-info/RECORD,,\r\n",
    ),
    ("env/lib/site/one/a.so", BINARY),
    ("env/lib/site/one/stray.so", BINARY),
    ("env/bin/tool", BINARY),
    ("env/lib/site/pure-2.dist-info/RECORD", b"pure.py,,\n"),
    (
        "env/conda-meta/two-gpu-2.0-h0.json",
        br#"{"name": "two-gpu", "version": "2.0", "files": ["lib/site/two/d.so", "lib/site/two-2.dist-info/RECORD"]}"#,
    ),
    ("env/lib/site/two-2.dist-info/RECORD", b"two/d.so,,\n"),
    ("env/lib/site/two/d.so", BINARY),
    ("env/conda-meta/damaged-1-0.json", b"{"),
    ("var/lib/dpkg/status", b"Package: other\nVersion: 1\n\nPackage: libthree\nDescription: x\n y\nVersion: 3-1\n"),
    ("var/lib/dpkg/info/libthree:amd64.list", b"/.\n/lib\n/lib/e.so\n/opt/f.so\n"),
    ("usr/lib/e.so", BINARY),
    ("opt/f.so", BINARY),
];

#[test]
fn an_installed_package_owns_what_its_record_lists() {
    let files = [INSTALLATION, &[("env/lib/site/one/b,\"c.so", BINARY)]].concat();
    let whole = tar(&files);
    let old: Members = &[("env/lib/site/gone-1.dist-info/RECORD", b"one/stray.so,,\n")];
    let image = docker_save(&[&tar(old), &whole, &tar(&[("env/lib/site/.wh.gone-1.dist-info", b"")])]);
    let archives: Members = &[
        ("a.tar", &whole),
        ("a.tgz", &compress("gz", &whole)),
        ("image", &image),
        ("a.7z", &seven_zip(&files)),
        ("a.sif", &sif(&[(1, 2, &squashfs(&files))])),
    ];
    let mut owners = vec!["a.so: one-gpu 1.0", "b,\"c.so: one-gpu 1.0", "d.so: two-gpu 2.0"];
    owners.extend(["e.so: libthree 3-1", "f.so: libthree 3-1", "tool: one-gpu 1.0"]);
    for (name, _) in archives {
        let (found, all) = Tree::of(archives).owners(&[name]);
        assert_eq!(found, owners, "{name}");
        assert_eq!(all, ["libthree", "one-gpu", "pure", "two-gpu"]);
    }
    // Windows allows no quote in a file's name.
    owners.remove(1);
    assert_eq!(Tree::of(INSTALLATION).owners(&["."]).0, owners);
    assert_eq!(Tree::of(&[("a.zip", &zip(INSTALLATION))]).owners(&["a.zip"]).0, owners);
}

#[test]
fn a_path_inside_an_installation_finds_its_owner() {
    let tree = Tree::of(INSTALLATION);
    let one = (vec!["a.so: one-gpu 1.0".to_owned()], vec!["one-gpu".to_owned()]);
    assert_eq!(tree.owners(&["env/lib/site/one/a.so"]), one);
    assert_eq!(tree.owners(&["env/bin/../lib/site/one"]), one);
    assert_eq!(tree.owners(&["env/lib/site/one", "env/lib/site/one_gpu-1.0.dist-info"]), one);
    assert_eq!(tree.owners(&["env/lib/site/one/stray.so"]), (vec![], vec![]));
    assert_eq!(tree.owners(&["env/lib/site/two/d.so"]).0, ["d.so: two-gpu 2.0"]);
    assert_eq!(tree.owners(&["env/lib/site"]).0, ["a.so: one-gpu 1.0", "d.so: two-gpu 2.0"]);
}

#[test]
fn plain_files_are_told_with_where_they_are_installed() {
    let tree = Tree::of(&[
        ("d/lib/a.dat", b"text"),
        ("d/a.whl", &zip(&[("a-1.data/platlib/lib/b.dat", b"")])),
        ("d/a.tar", &tar_of(&[("lib/e.dat", Item::SymbolicLink("a.dat"))])),
        ("d/a.deb", &deb(&[("./usr/c.dat", b"text")])),
        (
            "d/image",
            &docker_save(&[&tar(&[("opt/d.dat", b"text"), ("gone", b"")]), &tar(&[(".wh.gone", b"")])]),
        ),
    ]);
    let plain = tree.walk_with(&["d"], |_| {}).0.plain.into_inner().unwrap();
    let outer: BTreeMap<&str, &str> =
        plain.iter().map(|file| (&*file.installed, file.outer_path())).collect();
    for (installed, file) in [
        ("lib/a.dat", "lib/a.dat"),
        ("lib/b.dat", "a.whl"),
        ("usr/c.dat", "a.deb"),
        ("lib/e.dat", "a.tar"),
        ("opt/d.dat", "image"),
    ] {
        assert_eq!(Path::new(outer[installed]), tree.0.path().join("d").join(file));
    }
    assert!(!outer.contains_key("gone"));
}

#[test]
fn links_and_empty_files_in_7z_and_squashfs_are_plain_files() {
    let built = Path::new(env!("CARGO_MANIFEST_DIR")).join("testdata/topics/inputs/built");
    for (name, more) in [("LZMA2.7z", 0), ("gzip.squashfs", 0), ("long-forms.squashfs", 600)] {
        let tree = Tree::of(&[(name, &fs::read(built.join(name)).unwrap())]);
        let plain = tree.walk_with(&[name], |_| {}).0.plain.into_inner().unwrap();
        let (numbered, mut others): (Vec<_>, Vec<_>) =
            plain.iter().map(|file| &*file.installed).partition(|path| path.contains("long-name"));
        others.sort();
        let in_lib = ["lib/a.py", "lib/b.so", "lib/dangling", "lib/z.txt", "lib/ünï.txt"];
        assert_eq!(others, [&["README", "demo-1.0.dist-info/RECORD"][..], &in_lib].concat(), "{name}");
        assert_eq!(numbered.len(), more);
    }
}

#[test]
fn exclusions_are_counted_and_gaps_have_their_kind() {
    let wheel = zip(&[("tests/a", BINARY), ("tests/b", BINARY), ("c", &compress("gz", &[1; 100_000]))]);
    let tree =
        Tree::of(&[("tests/a", BINARY), ("tests/b", BINARY), ("a.whl", &wheel), ("a.rar", b"Rar!\x1a\x07")]);
    let (collector, walked) =
        tree.walk_with(&["."], |settings| settings.exclude = vec!["tests".parse().unwrap()]);
    assert_eq!((walked.excluded, collector.binaries.into_inner().unwrap().len()), (3, 0));
    assert_eq!(collector.gaps.into_inner().unwrap(), [GapKind::Archive]);
    let limits: [fn(&mut Settings); 2] =
        [|settings| settings.limits.nesting = 1, |settings| settings.limits.inflated = Some(10)];
    for limit in limits {
        let gaps = tree.walk_with(&["a.whl"], limit).0.gaps.into_inner().unwrap();
        assert!(!gaps.is_empty() && gaps.iter().all(|kind| *kind == GapKind::Limit), "{gaps:?}");
    }
}

#[test]
fn a_text_is_inflated_and_a_binary_is_none() {
    let text = b"a line of a log\n".repeat(100);
    for bytes in containers::CODECS.map(|codec| compress(codec, &text)).iter().chain([&text]) {
        let tree = Tree::of(&[("log", bytes)]);
        let path = tree.0.path().join("log");
        assert_eq!(std::io::read_to_string(open_text(&path).unwrap().unwrap()).unwrap().as_bytes(), text);
        assert!(open_text(tree.0.path()).is_err());
    }
    assert!(open_text(&std::env::current_exe().unwrap()).unwrap().is_none());
}
