//! Product names, as people type them and as tools print them.
//!
//! `NVIDIA RTX PRO 6000 Blackwell Server Edition` has four kinds of word. The vendor's (`NVIDIA`) and
//! the series' (`RTX PRO`) may be left out, but must be right where they are given: the same number
//! names GPUs of several generations. The model (`6000`) must match exactly. The rest tells variants
//! of one chip apart, and is dropped. Any word that is not known counts as part of the model, so
//! that an unknown product never passes for a known one.

use super::{Processor, Target, Vendor};

const AMD_WORDS: [&str; 3] = ["amd", "radeon", "instinct"];
const NVIDIA_WORDS: [&str; 4] = ["nvidia", "geforce", "tesla", "grid"];
const SERIES_WORDS: [&str; 9] = ["rtx", "gtx", "rx", "pro", "ai", "quadro", "jetson", "ada", "pascal"];
/// Form factors, markets and filler. `sxm` stands for `SXM4` too.
const VARIANT_WORDS: &str = "ac accelerator active agx blackwell design developer dgxs dual edition embedded \
    fhhl generation gpu graphics hbm hf kit laptop lc lp ls maxq mobile mxgpu nvl nvlink nx oam oem pcie \
    series server sff slot super sxm vf with workstation";

/// One entry in the last column of `processors.txt`.
#[derive(Debug, Clone, Copy)]
pub struct Product {
    pub name: &'static str,
    pub processor: &'static str,
}

/// What `typed` can mean, with one product for each processor.
pub fn named(typed: &str) -> Vec<Product> {
    // An APU is printed as `Ryzen 7 7840U w/ Radeon 780M Graphics`.
    let typed = typed.rsplit(" w/").next().unwrap_or(typed);
    // Cards that share a PCI ID are printed as `MI250X / MI250`.
    let mut found = Vec::new();
    for alternative in without_remarks(typed).split('/') {
        let name = Name::parse(words(alternative));
        let products = matching(|known| name.can_mean(known));
        if products.is_empty() {
            return Vec::new();
        }
        found.extend(products);
    }
    found.dedup_by_key(|product| product.processor);
    found
}

/// The product that `typed` names but for a misspelt brand, or a doubled character in a long model.
pub fn mistyped(typed: &str) -> Option<Product> {
    let mut name = Name::parse(words(&without_remarks(typed)).filter(|word| !is_misspelt_brand(word)));
    let mut products = matching(|known| name.can_mean(known));
    // `A100` and `A1000` are different generations, so short models get no such leeway.
    let is_long = |model: &str| model.len() >= "mi30x".len() && model.ends_with(char::is_alphabetic);
    if products.is_empty() && is_long(&name.model) {
        name.model = without_doubles(&name.model);
        products =
            matching(|known| name.can_mean(&Name { model: without_doubles(&known.model), ..known.clone() }));
    }
    match products.as_slice() {
        [only] => Some(*only),
        _ => None,
    }
}

/// The first product of each processor that passes the test.
fn matching(test: impl Fn(&Name) -> bool) -> Vec<Product> {
    let first_of = |processor: &Processor| {
        let vendor = Some(Target::new(processor.name).vendor());
        let name = processor.products().find(|name| test(&Name { vendor, ..Name::parse(words(name)) }))?;
        Some(Product { name, processor: processor.name })
    };
    Processor::all().iter().filter_map(first_of).collect()
}

#[derive(Debug, Clone, Default)]
struct Name {
    vendor: Option<Vendor>,
    series: Vec<String>,
    /// In lower case, without spaces.
    model: String,
    /// In gigabytes. The table gives it only where it tells two chips apart.
    memory: Option<u32>,
}

impl Name {
    fn parse(words: impl Iterator<Item = String>) -> Self {
        let mut name = Self::default();
        for word in words {
            // What follows is a slice of the GPU, as in `MIG 1g.10gb`, or a board, as in `PG509-200`.
            if word == "mig" || word.strip_prefix("pg").is_some_and(is_number) {
                break;
            }
            if AMD_WORDS.contains(&word.as_str()) {
                name.vendor = Some(Vendor::Amd);
            } else if NVIDIA_WORDS.contains(&word.as_str()) {
                name.vendor = Some(Vendor::Nvidia);
            } else if SERIES_WORDS.contains(&word.as_str()) {
                name.series.push(word);
            } else if let Some(size) = memory_size(&word) {
                name.memory = Some(size);
            } else if !is_variant(&word) {
                name.model.push_str(&word);
            }
        }
        // A Ryzen PRO has the plain one's GPU.
        if name.model.starts_with("ryzen") {
            name.series.retain(|word| word != "pro");
        }
        name
    }

    fn can_mean(&self, known: &Self) -> bool {
        self.model == known.model
            && (self.vendor.is_none() || self.vendor == known.vendor)
            && self.series.iter().all(|word| known.series.contains(word))
            && (self.memory.is_none() || known.memory.is_none() || self.memory == known.memory)
    }
}

/// Drops what is in brackets: `(TM)`, `(UUID: …)`, `(RADV NAVI31)`. A series, as in `TITAN X (Pascal)`, stays.
fn without_remarks(name: &str) -> String {
    let mut parts = name.split('(');
    let mut kept = parts.next().unwrap_or_default().to_owned();
    for part in parts {
        let (remark, rest) = part.split_once(')').unwrap_or(("", part));
        let is_series = SERIES_WORDS.contains(&remark.to_lowercase().as_str());
        kept = format!("{kept} {} {rest}", if is_series { remark } else { "" });
    }
    kept
}

/// In lower case, and with `RTX4090` and `6000Ada` taken apart.
fn words(name: &str) -> impl Iterator<Item = String> + use<> {
    let lower = name.to_lowercase().replace("max-q", "maxq").replace(" gb ", "gb ");
    let lower = lower.strip_suffix(" gb").map_or(lower.clone(), |rest| format!("{rest}gb"));
    let mut words = Vec::new();
    for mut word in lower.split(|c: char| !c.is_ascii_alphanumeric()).filter(|word| !word.is_empty()) {
        let has_number = word.contains(|c: char| c.is_ascii_digit());
        while let Some(brand) = brands().find(|brand| has_number && word.starts_with(brand)) {
            words.push(brand.to_owned());
            word = &word[brand.len()..];
        }
        match word.strip_suffix("ada").filter(|model| is_number(model)) {
            Some(model) => words.extend([model.to_owned(), "ada".to_owned()]),
            None => words.push(word.to_owned()),
        }
    }
    words.into_iter()
}

fn brands() -> impl Iterator<Item = &'static str> {
    AMD_WORDS.into_iter().chain(NVIDIA_WORDS).chain(SERIES_WORDS)
}

fn is_misspelt_brand(word: &str) -> bool {
    // Between words of three letters, any other slip than a swap can make a real word: XTX, GTS.
    let is_slip = |brand: &str| {
        strsim::damerau_levenshtein(word, brand) == 1
            && (brand.len() > 3 || strsim::hamming(word, brand) == Ok(2))
    };
    brands().all(|brand| brand != word) && brands().any(is_slip)
}

fn is_number(text: &str) -> bool {
    !text.is_empty() && text.bytes().all(|byte| byte.is_ascii_digit())
}

/// `80gb`, `144g` or `16gib`.
fn memory_size(word: &str) -> Option<u32> {
    ["gb", "gib", "g"].into_iter().find_map(|unit| word.strip_suffix(unit)?.parse().ok())
}

fn is_variant(word: &str) -> bool {
    // A virtual GPU's profile is its memory and a class: `A10-24Q`.
    let is_profile =
        word.strip_suffix(['a', 'b', 'c', 'q']).is_some_and(|size| size.len() <= 2 && is_number(size));
    let is_revision = matches!(word, "v2" | "3e" | "hbm2e" | "hbm3e");
    let letters = word.trim_end_matches(|c: char| c.is_ascii_digit());
    is_profile || is_revision || VARIANT_WORDS.split_whitespace().any(|known| known == letters)
}

fn without_doubles(model: &str) -> String {
    let mut characters: Vec<char> = model.chars().collect();
    characters.dedup();
    characters.into_iter().collect()
}
