//! Reads an image's manifests into lists of layers.
//!
//! Docker's `manifest.json` names each image's layers by path. OCI's `index.json` leads by digest to
//! further indexes, and in the end to one manifest for each platform. Docker 25 and later write
//! both. In skopeo's `dir:` layout, `manifest.json` is an OCI manifest with its blobs beside it.

use std::collections::BTreeMap;
use std::path::Path;

use anyhow::{Context, Result, ensure};
use foldhash::HashSet;
use serde::Deserialize;
use serde::de::DeserializeOwned;

use super::{Parts, is_named_by_digest, part_in_folder};
use crate::gap::{Gap, GapKind};
use crate::text;

/// What registries take.
const LARGEST_MANIFEST: usize = 4 << 20;
const MOST_MANIFESTS: usize = 1000;
const DEEPEST_INDEX: usize = 8;

/// What an image folder or archive holds.
#[derive(Default)]
pub struct Layout {
    pub(super) images: Vec<Image>,
    /// Files that are stored in the manner of layers, and are none.
    pub(super) artifacts: Vec<Blob>,
    /// Why a manifest could not be read.
    pub(super) problems: Vec<Gap>,
    /// The blobs' names, and the folders at their start.
    claimed: HashSet<String>,
}

pub(super) struct Image {
    title: Title,
    /// The lowest comes first.
    pub layers: Vec<Blob>,
}

#[derive(Clone, Default)]
struct Title {
    tag: Option<String>,
    platform: Option<String>,
}

pub(super) struct Blob {
    pub name: String,
    pub size: Option<u64>,
}

#[derive(Deserialize)]
#[serde(rename_all = "PascalCase")]
struct DockerImage {
    #[serde(rename = "Config")]
    _config: String,
    repo_tags: Option<Vec<String>>,
    layers: Option<Vec<String>>,
}

/// An index or a manifest.
#[derive(Deserialize)]
struct Manifest {
    #[serde(rename = "schemaVersion")]
    _schema_version: u32,
    manifests: Option<Vec<Descriptor>>,
    config: Option<Descriptor>,
    layers: Option<Vec<Descriptor>>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    #[serde(default)]
    media_type: String,
    digest: String,
    size: Option<u64>,
    platform: Option<Platform>,
    annotations: Option<BTreeMap<String, String>>,
}

#[derive(Deserialize)]
struct Platform {
    os: String,
    architecture: String,
    variant: Option<String>,
}

impl Layout {
    /// `None` if the parts are not those of an image.
    pub fn read(parts: Parts) -> Option<Self> {
        let has = |name| parts(name).is_ok_and(|part| part.is_some());
        let mut reader = ManifestReader {
            parts,
            layout: Self::default(),
            seen: HashSet::default(),
            blob_folder: Some("blobs"),
        };
        match parse::<Manifest>(parts, "index.json") {
            Ok(Some(index)) if index.manifests.is_some() => reader.add(index, &Title::default(), 0),
            Err(error) if has("oci-layout") => reader.layout.problems.push(Gap::of(&error)),
            _ => {}
        }
        if let Ok(Some(images)) = parse::<Vec<DockerImage>>(parts, "manifest.json") {
            if images.len() > MOST_MANIFESTS {
                reader.layout.problems.push(too_many_manifests());
            }
            for DockerImage { repo_tags, layers, .. } in images.into_iter().take(MOST_MANIFESTS) {
                let title = Title { tag: repo_tags.into_iter().flatten().next(), platform: None };
                let layers = layers.into_iter().flatten().map(|name| Blob { name, size: None }).collect();
                reader.layout.add(Image { title, layers });
            }
        } else if let Ok(Some(manifest)) = parse::<Manifest>(parts, "manifest.json")
            && manifest.config.is_some()
            && has("version")
        {
            reader.blob_folder = None;
            reader.add(manifest, &Title::default(), 0);
        }
        let mut layout = reader.layout;
        if layout.images.is_empty() && layout.artifacts.is_empty() && layout.problems.is_empty() {
            let is_marked = has("oci-layout") || (has("repositories") && has("manifest.json"));
            if !is_marked {
                return None;
            }
            layout
                .problems
                .push(Gap::new(GapKind::Unreadable, "the image's manifest is missing, empty or damaged"));
        }
        let names: Vec<String> =
            layout.blobs().map(|blob| blob.name.trim_start_matches("./").into()).collect();
        layout.claimed.extend(names.iter().filter_map(|name| Some(name.split_once('/')?.0.into())));
        layout.claimed.extend(names);
        Some(layout)
    }

    /// Whether a file or folder, named from the image's root, is one of its parts. Blobs that no
    /// manifest names are left over from earlier images.
    pub fn claims(&self, name: &str) -> bool {
        let top = name.split('/').next().unwrap_or(name);
        top == "blobs" || is_named_by_digest(top) || self.claimed.contains(name)
    }

    /// The size of its blobs, for an image that is a folder.
    pub fn size_in(&self, folder: &Path) -> u64 {
        let names: HashSet<&str> = self.blobs().map(|blob| &*blob.name).collect();
        names.iter().filter_map(|name| Some(part_in_folder(folder, name).ok()??.len() as u64)).sum()
    }

    /// What tells the images apart: their tags, their platforms, or else their numbers.
    pub(super) fn labels(&self) -> Vec<String> {
        let differ = |part: fn(&Title) -> &Option<String>| {
            self.images.iter().any(|image| part(&image.title) != part(&self.images[0].title))
        };
        let (by_tag, by_platform) = (differ(|title| &title.tag), differ(|title| &title.platform));
        let mut taken = HashSet::default();
        let label = |(index, Image { title, .. }): (usize, &Image)| {
            let words =
                [title.tag.as_deref().filter(|_| by_tag), title.platform.as_deref().filter(|_| by_platform)];
            let label = words.into_iter().flatten().collect::<Vec<_>>().join(" ");
            if !label.is_empty() && taken.insert(label.clone()) {
                label
            } else {
                format!("image {}", index + 1)
            }
        };
        self.images.iter().enumerate().map(label).collect()
    }

    fn blobs(&self) -> impl Iterator<Item = &Blob> {
        self.images.iter().flat_map(|image| &image.layers).chain(&self.artifacts)
    }

    /// An image counts once, however many tags and manifests it has.
    fn add(&mut self, image: Image) {
        let is_alike = |known: &Image| {
            known.layers.iter().map(|blob| &blob.name).eq(image.layers.iter().map(|blob| &blob.name))
        };
        if !self.images.iter().any(is_alike) {
            self.images.push(image);
        }
    }
}

fn too_many_manifests() -> Gap {
    let most = text::grouped(MOST_MANIFESTS);
    Gap::new(
        GapKind::Limit,
        format!("the image has more than {most} manifests, or indexes more than {DEEPEST_INDEX} deep"),
    )
}

fn parse<T: DeserializeOwned>(parts: Parts, name: &str) -> Result<Option<T>> {
    let read = || {
        let Some(json) = parts(name)? else { return Ok(None) };
        ensure!(json.len() <= LARGEST_MANIFEST, "it is longer than 4 MiB");
        Ok(Some(serde_json::from_slice(&json)?))
    };
    read().with_context(|| format!("cannot read the image's manifest {name}"))
}

/// Follows descriptors from an index.
struct ManifestReader<'p, 'a> {
    parts: Parts<'p, 'a>,
    layout: Layout,
    seen: HashSet<String>,
    /// `None` if the blobs lie at the root.
    blob_folder: Option<&'static str>,
}

impl ManifestReader<'_, '_> {
    fn blob(&self, descriptor: &Descriptor) -> Blob {
        let (algorithm, digits) = descriptor.digest.split_once(':').unwrap_or_default();
        let name = self.blob_folder.map_or(digits.into(), |folder| format!("{folder}/{algorithm}/{digits}"));
        Blob { name, size: descriptor.size }
    }

    fn is_present(&self, descriptor: &Descriptor) -> bool {
        !matches!((self.parts)(&self.blob(descriptor).name), Ok(None))
    }

    fn add(&mut self, manifest: Manifest, title: &Title, depth: usize) {
        if let Some(descriptors) = manifest.manifests {
            return self.add_index(&descriptors, title, depth);
        }
        let is_image = manifest.config.is_none_or(|config| config.is_image_config());
        // Attestations and signatures are JSON.
        let stored =
            manifest.layers.into_iter().flatten().filter(|layer| !layer.media_type.ends_with("json"));
        let (layers, artifacts): (Vec<_>, Vec<_>) = stored.partition(|layer| is_image && layer.is_layer());
        let [layers, artifacts]: [Vec<Blob>; 2] =
            [layers, artifacts].map(|descriptors| descriptors.iter().map(|one| self.blob(one)).collect());
        self.layout
            .artifacts
            .extend(artifacts.into_iter().filter(|blob| self.seen.insert(blob.name.clone())));
        if !layers.is_empty() {
            self.layout.add(Image { title: title.clone(), layers });
        }
    }

    fn add_index(&mut self, descriptors: &[Descriptor], title: &Title, depth: usize) {
        let (mut has_platform, mut not_pulled) = (false, Vec::new());
        for descriptor in descriptors.iter().filter(|descriptor| !descriptor.is_attestation()) {
            let name = self.blob(descriptor).name;
            if self.seen.len() > MOST_MANIFESTS || depth > DEEPEST_INDEX {
                return self.layout.problems.push(too_many_manifests());
            }
            if !self.seen.insert(name.clone()) {
                has_platform = true;
                continue;
            }
            let missing = || {
                let what = descriptor.platform_name().unwrap_or(name.clone());
                Gap::new(
                    GapKind::Unreadable,
                    format!("the image's manifest or layers for {what} are missing"),
                )
            };
            match parse::<Manifest>(self.parts, &name) {
                Err(error) => self.layout.problems.push(Gap::of(&error)),
                Ok(None) if descriptor.platform.is_none() => self.layout.problems.push(missing()),
                Ok(Some(manifest)) if descriptor.platform.is_none() || self.was_pulled(&manifest) => {
                    has_platform = true;
                    self.add(manifest, &descriptor.title(title), depth + 1);
                }
                Ok(_) => not_pulled.push(missing()),
            }
        }
        // A saved image keeps the registry's whole index, but only the platforms that were pulled.
        if !has_platform {
            self.layout.problems.extend(not_pulled);
        }
    }

    fn was_pulled(&self, manifest: &Manifest) -> bool {
        let mut blobs = manifest.config.iter().chain(manifest.layers.iter().flatten());
        manifest.manifests.is_some() || blobs.any(|blob| self.is_present(blob))
    }
}

impl Descriptor {
    fn annotation(&self, key: &str) -> Option<&String> {
        self.annotations.as_ref()?.get(key)
    }

    fn is_attestation(&self) -> bool {
        self.annotation("vnd.docker.reference.type").is_some_and(|kind| kind == "attestation-manifest")
    }

    fn is_image_config(&self) -> bool {
        ["", "application/vnd.oci.image.config.v1+json", "application/vnd.docker.container.image.v1+json"]
            .contains(&&*self.media_type)
    }

    fn is_layer(&self) -> bool {
        let starts = ["application/vnd.oci.image.layer.", "application/vnd.docker.image.rootfs."];
        self.media_type.is_empty() || starts.iter().any(|start| self.media_type.starts_with(start))
    }

    fn platform_name(&self) -> Option<String> {
        let Platform { os, architecture, variant } = self.platform.as_ref()?;
        Some([os, architecture].into_iter().chain(variant).map(String::as_str).collect::<Vec<_>>().join("/"))
    }

    /// What it says of itself, and else what the index around it says.
    fn title(&self, outer: &Title) -> Title {
        let keys = ["io.containerd.image.name", "org.opencontainers.image.ref.name"];
        let tag = outer.tag.as_ref().or_else(|| keys.iter().find_map(|key| self.annotation(key)));
        Title { tag: tag.cloned(), platform: self.platform_name().or_else(|| outer.platform.clone()) }
    }
}
