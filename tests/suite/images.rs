//! Container images: only the final file system is judged.

use std::collections::BTreeMap;

use serde_json::{Value, json};

use crate::run::{Output, Sandbox, command};
use crate::support::containers::{Item, compress, docker_save, tar, tar_of, zip};
use crate::support::fixture;
use crate::{assert_says, check, said};

/// The files of an OCI layout.
#[derive(Default)]
struct Oci(BTreeMap<String, Vec<u8>>);

impl Oci {
    /// Gives its descriptor. A checksum stands in for the digest.
    fn blob(&mut self, kind: &str, bytes: &[u8]) -> Value {
        let digits = format!("{:064x}", crc32fast::hash(bytes));
        self.0.insert(format!("blobs/sha256/{digits}"), bytes.into());
        json!({"mediaType": format!("application/vnd.{kind}"), "digest": format!("sha256:{digits}"), "size": bytes.len()})
    }

    fn manifest(&mut self, layers: &[Value]) -> Value {
        let config = self.blob("oci.image.config.v1+json", json!({"rootfs": layers}).to_string().as_bytes());
        let manifest = json!({"schemaVersion": 2, "config": config, "layers": layers});
        self.blob("oci.image.manifest.v1+json", manifest.to_string().as_bytes())
    }

    fn image(&mut self, layers: &[&[u8]]) -> Value {
        let layers: Vec<Value> =
            layers.iter().map(|layer| self.blob("oci.image.layer.v1.tar", layer)).collect();
        self.manifest(&layers)
    }

    /// An index within the top one, as `docker buildx` writes it.
    fn finish(mut self, manifests: &[Value]) -> Self {
        let index = |manifests: &[Value]| json!({"schemaVersion": 2, "manifests": manifests}).to_string();
        let inner = self.blob("oci.image.index.v1+json", index(manifests).as_bytes());
        self.0.insert("index.json".into(), index(&[inner]).into());
        self.0.insert("oci-layout".into(), br#"{"imageLayoutVersion": "1.0.0"}"#.into());
        self
    }

    fn of(layers: &[&[u8]]) -> Self {
        let mut layout = Self::default();
        let image = layout.image(layers);
        layout.finish(&[image])
    }

    fn tar(&self) -> Vec<u8> {
        tar(&self.0.iter().map(|(name, bytes)| (&**name, &**bytes)).collect::<Vec<_>>())
    }
}

fn for_platform(mut descriptor: Value, architecture: &str) -> Value {
    descriptor["platform"] = json!({"os": "linux", "architecture": architecture});
    descriptor
}

/// The files that are judged, which must be the same in each layout, mapped or streamed.
#[track_caller]
fn judged(layers: &[&[u8]]) -> Vec<String> {
    let packed = |codec| layers.iter().map(|layer| compress(codec, layer)).collect::<Vec<_>>();
    let oci = |layers: Vec<Vec<u8>>| Oci::of(&layers.iter().map(Vec::as_slice).collect::<Vec<_>>()).tar();
    let images = [docker_save(layers), Oci::of(layers).tar(), oci(packed("gz")), oci(packed("zst"))];
    let mut answers =
        images.iter().flat_map(|image| [check(image), check(&compress("zst", image))]).map(|report| {
            assert!(report.is_complete(), "{}", said(&report));
            let inside = report.files.iter().filter_map(|file| file.path.strip_prefix("input!"));
            inside.map(String::from).collect::<Vec<_>>()
        });
    let first = answers.next().unwrap();
    answers.for_each(|answer| assert_eq!(answer, first));
    first
}

#[test]
fn whiteouts_hide_only_what_lies_below() {
    let library = fixture("clean.so");
    let base = tar(&[("app/a.so", &library), ("app/lib/b.so", &library), ("app/lib2/c.so", &library)]);
    assert_eq!(judged(&[&base]), ["app/a.so", "app/lib/b.so", "app/lib2/c.so"]);
    assert_eq!(judged(&[&base, &tar(&[("app/.wh.a.so", b""), ("app/.wh.lib", b"")])]), ["app/lib2/c.so"]);
    let opaque = tar(&[("app/new.so", &library), ("app/.wh..wh..opq", b"")]);
    assert_eq!(judged(&[&base, &opaque]), ["app/new.so"]);
    assert_eq!(judged(&[&base, &tar(&[(".wh..wh..opq", b""), ("a.so", &library)])]), ["a.so"]);
    assert_eq!(judged(&[&base, &tar(&[(".wh.app", b"")]), &base]).len(), 3);
    assert_eq!(judged(&[&base, &tar(&[])]).len(), 3);
}

#[test]
fn a_later_entry_takes_the_place_of_any_earlier_one() {
    let (faulty, sound) = (fixture("wave.so"), fixture("clean.so"));
    let base =
        tar(&[("a.so", &faulty), ("b.so", &faulty), ("c/d.so", &faulty), ("e", &faulty), ("f/g.so", &sound)]);
    let top = tar_of(&[
        ("a.so", Item::File(&sound)),
        ("b.so", Item::File(b"text")),
        ("c", Item::SymbolicLink("f")),
        ("e", Item::Folder),
        ("f", Item::Folder),
    ]);
    assert_eq!(judged(&[&base, &top]), ["a.so", "f/g.so"]);
    assert_eq!(check(&docker_save(&[&base, &top])).exit_code(), 0);
    assert_eq!(check(&docker_save(&[&top, &base])).exit_code(), 1);
}

#[test]
fn no_entry_takes_the_place_of_the_root() {
    let base = tar(&[("a.so", &fixture("wave.so"))]);
    let top = tar_of(&[("./", Item::SymbolicLink("x"))]);
    assert_eq!(judged(&[&base, &top]), ["a.so"]);
}

#[test]
fn a_hard_link_keeps_the_bytes_that_it_was_made_to() {
    let base = tar_of(&[
        ("cache/a.so", Item::File(&fixture("wave.so"))),
        ("lib/a.so", Item::HardLink("./cache/a.so")),
    ]);
    assert_eq!(judged(&[&base, &tar(&[(".wh.cache", b"")])]), ["lib/a.so"]);
    let report = check(&docker_save(&[&base, &tar(&[("cache/a.so", &fixture("clean.so"))])]));
    assert!(
        !report.findings.is_empty() && report.findings.iter().all(|finding| finding.path == "input!lib/a.so")
    );
    assert_says(&docker_save(&[&tar_of(&[("a", Item::HardLink("b"))])]), 2, "which the image lacks");
}

#[test]
fn the_final_files_are_those_of_a_simple_model() {
    let (library, mut random) = (fixture("clean.so"), fastrand::Rng::with_seed(14));
    for _ in 0..15 {
        let (mut model, mut layers) = (Vec::<String>::new(), Vec::new());
        for _ in 0..4 {
            let mut pick = || random.choice(["a", "a-b", "b"]).unwrap();
            let (folder, file, added) = (pick(), pick(), format!("{}/{}", pick(), pick()));
            let (whiteout, hidden) = match random.usize(..3) {
                0 => (format!(".wh.{folder}"), format!("{folder}/")),
                1 => (format!("{folder}/.wh..wh..opq"), format!("{folder}/")),
                _ => (format!("{folder}/.wh.{file}"), format!("{folder}/{file}/")),
            };
            model.retain(|name| *name != added && !format!("{name}/").starts_with(&hidden));
            layers.push(tar(&[(&added, &library), (&whiteout, b"")]));
            model.push(added);
        }
        model.sort();
        assert_eq!(judged(&layers.iter().map(Vec::as_slice).collect::<Vec<_>>()), model);
    }
}

#[test]
fn an_image_is_read_as_a_folder_from_standard_input_and_inside_a_tar() {
    let base = tar(&[("old.so", &fixture("wave.so")), ("a.whl", &zip(&[("a.so", &fixture("clean.so"))]))]);
    let mut layout = Oci::of(&[&compress("gz", &base), &tar(&[(".wh.old.so", b"")])]);
    layout.blob("oci.image.layer.v1.tar", &tar(&[("left-over.so", &fixture("wave.so"))]));
    let sandbox = Sandbox::with(&[("old.tar", &docker_save(&[&base, &tar(&[(".wh.old.so", b"")])]))]);
    layout.0.iter().for_each(|(name, bytes)| sandbox.write(&format!("d/image/{name}"), bytes));
    tar::Archive::new(&sandbox.read("old.tar")[..]).unpack(sandbox.path("old")).unwrap();
    let mut outer = tar::Builder::new(Vec::new());
    outer.append_dir_all("image", sandbox.path("d/image")).unwrap();
    sandbox.write("outer.tar", outer.into_inner().unwrap());
    for (input, image) in
        [("d", "d/image"), ("d/image/", "d/image"), ("outer.tar", "outer.tar!image"), ("old", "old")]
    {
        assert_eq!(
            sandbox.run(&["--format", "json", input]).exits(0).paths(),
            [format!("{image}!a.whl!a.so")]
        );
    }
    let piped = Output::of(command(&sandbox.path("")).args(["--format", "json", "-"]), &layout.tar());
    assert_eq!(piped.exits(0).paths(), ["<stdin>!a.whl!a.so"]);
}

#[test]
fn each_platform_that_was_pulled_is_judged_under_its_name() {
    let mut layout = Oci::default();
    let intel = for_platform(layout.image(&[&tar(&[("a.so", &fixture("clean.so"))])]), "amd64");
    let arm = for_platform(layout.image(&[&tar(&[("a.so", &fixture("wave.so"))])]), "arm64");
    let absent = for_platform(Oci::default().image(&[b"elsewhere"]), "s390x");
    let statement = layout.blob("in-toto+json", b"{}");
    let attestation = for_platform(layout.manifest(&[statement]), "unknown");
    let report = check(&layout.finish(&[intel, arm, absent.clone(), attestation]).tar());
    let files: Vec<&str> = report.files.iter().map(|file| &*file.path).collect();
    assert_eq!((report.exit_code(), files), (1, vec!["input!linux/amd64!a.so", "input!linux/arm64!a.so"]));
    assert_says(&Oci::default().finish(&[absent]).tar(), 2, "linux/s390x are missing");
}

#[test]
fn a_file_stored_in_place_of_a_layer_is_read_as_itself() {
    let mut layout = Oci::default();
    let wheel = layout.blob("python.wheel", &zip(&[("a.so", &fixture("wave.so"))]));
    let artifact = layout.manifest(&[wheel]);
    assert_says(&layout.finish(&[artifact]).tar(), 1, "missing-kernel");
}

#[test]
fn a_missing_or_damaged_layer_is_unchecked_and_so_is_all_below_it() {
    let (base, top) = (tar(&[("old.so", &fixture("wave.so"))]), tar(&[("new.so", &fixture("clean.so"))]));
    let middle = compress("gz", &tar(&[("old.so", &fixture("clean.so"))]));
    let flipped = crate::support::patched(&middle, middle.len() - 6, b"??");
    for damaged in [None, Some(&middle[..100]), Some(&flipped), Some(&vec![b'?'; middle.len()])] {
        let mut layout = Oci::of(&[&base, &middle, &top]);
        let name = layout.0.iter().find(|(_, bytes)| **bytes == middle).unwrap().0.clone();
        layout.0.remove(&name);
        layout.0.extend(damaged.map(|bytes| (name, bytes.into())));
        for image in [layout.tar(), compress("gz", &layout.tar())] {
            assert_says(&image, 2, "cannot check layer 2 of 3, nor those below it");
            let files: Vec<String> = check(&image).files.into_iter().map(|file| file.path).collect();
            assert_eq!(files, ["input", "input!new.so"]);
        }
    }
}

#[test]
fn an_image_without_a_readable_manifest_never_passes() {
    let layer = tar(&[("a.so", &fixture("clean.so"))]);
    let sound = Oci::of(&[&layer]);
    let is_manifest = |bytes: &[u8]| memchr::memmem::find(bytes, b"schemaVersion").is_some();
    for (name, _) in sound.0.iter().filter(|(_, bytes)| is_manifest(bytes)) {
        let mut layout = Oci(sound.0.clone());
        layout.0.insert(name.clone(), b"{\"schemaV".into());
        assert_says(&layout.tar(), 2, "manifest");
        layout.0.remove(name);
        assert_says(&layout.tar(), 2, "manifest");
    }
    let saved = docker_save(&[&tar(&[("a.so", &fixture("wave.so"))])]);
    let cut = check(&saved[..saved.len() - 3072]);
    assert_eq!((cut.exit_code(), cut.findings.len()), (2, 0));
}

#[test]
fn a_manifest_of_something_else_makes_no_image() {
    let archive = tar(&[
        ("manifest.json", br#"{"name": "an extension"}"#),
        ("index.json", b"[]"),
        ("layer.tar", &tar(&[("a.so", &fixture("wave.so"))])),
    ]);
    for bytes in [compress("gz", &archive), archive] {
        let report = check(&bytes);
        assert_eq!((report.exit_code(), &*report.findings[0].path), (1, "input!layer.tar!a.so"));
    }
}
