//! GPUs as people name them.

use std::fmt;
use std::str::FromStr;

use super::product::{self, Product};
use super::{FEATURES, Processor, Target, Vendor};
use crate::error::Error;
use crate::text;

/// Between the entries of a list: CMake's lists have semicolons.
const SEPARATORS: [char; 2] = [',', ';'];

/// A GPU that code must run on. It parses from a target ID (`gfx90a:xnack+`, `sm_89`), a compute
/// capability (`8.9`) or a product name (`MI300X`, `RX 7900 XTX`), in any letter case.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Gpu {
    id: Target,
    product: Option<&'static str>,
}

impl Gpu {
    /// Parses a list divided by commas or semicolons. Spaces divide target IDs as well.
    ///
    /// # Errors
    /// If an entry names no known GPU. The message suggests the nearest one.
    pub fn parse_list(list: &str) -> Result<Vec<Self>, Error> {
        let mut gpus = Vec::new();
        for entry in list.split(SEPARATORS).filter(|entry| !entry.trim().is_empty()) {
            match entry.parse() {
                Ok(gpu) => gpus.push(gpu),
                Err(error) => {
                    let words: Result<Vec<Self>, Error> = entry.split_whitespace().map(str::parse).collect();
                    gpus.extend(words.map_err(|_| error)?);
                }
            }
        }
        Ok(gpus)
    }

    /// Also says whether the list has the word `native`, which only the caller can resolve.
    pub(crate) fn parse_list_with_native(list: &str) -> Result<(Vec<Self>, bool), Error> {
        let (native, named): (Vec<&str>, Vec<&str>) =
            list.split(SEPARATORS).partition(|entry| entry.trim().eq_ignore_ascii_case("native"));
        Ok((Self::parse_list(&named.join(","))?, !native.is_empty()))
    }

    /// A GPU that a machine or a log reports, which need not be in the table.
    pub(crate) fn reported(id: &str) -> Self {
        Self { id: Target::new(id), product: None }
    }

    /// Its target ID.
    pub fn target(&self) -> &Target {
        &self.id
    }

    /// The product that it was named by, such as `H100` for `NVIDIA H100 80GB HBM3`. `None` if it
    /// was named by a target ID or a compute capability.
    pub fn product_name(&self) -> Option<&'static str> {
        self.product
    }

    pub(crate) fn is_product(&self) -> bool {
        self.product.is_some()
    }

    pub(crate) fn vendor(&self) -> Vendor {
        self.id.vendor()
    }

    /// Each way that a real card of this kind can report itself.
    pub(crate) fn modes(&self) -> Vec<Target> {
        let processor = Processor::named(self.id.processor());
        let mut modes = vec![Target::new(self.id.processor())];
        for feature in FEATURES {
            let settings = match self.id.feature(feature) {
                Some(on) => vec![on],
                None if processor.is_some_and(|known| known.has_feature(feature)) => vec![true, false],
                None => continue,
            };
            let each = |mode: &Target| -> Vec<Target> {
                settings.iter().map(|on| mode.with_feature(feature, *on)).collect()
            };
            modes = modes.iter().flat_map(each).collect();
        }
        modes
    }

    fn amd(id: &str) -> Option<Result<Self, Error>> {
        let mut parts = id.split(':');
        let name = parts.next()?;
        if name == "amdgcnspirv" {
            return Some(Ok(Self::reported(name)));
        }
        let processor = Processor::named(name).filter(|known| known.elf_value.is_some())?;
        let is_setting =
            |part: &&str| part.strip_suffix(['+', '-']).is_some_and(|name| processor.has_feature(name));
        Some(match parts.find(|part| !is_setting(part)) {
            None => Ok(Self::reported(id)),
            Some(part) => {
                let settings: Vec<String> = (FEATURES.iter())
                    .filter(|feature| processor.has_feature(feature))
                    .flat_map(|feature| [format!("{feature}+"), format!("{feature}-")])
                    .collect();
                let known = if settings.is_empty() { "none".into() } else { settings.join(", ") };
                Err(Error(format!("{name} has no setting `{part}`; its settings: {known}")))
            }
        })
    }

    /// `sm_89`, `8.9`, and the spellings of CMake (`89-real`) and PyTorch (`8.9+PTX`).
    fn nvidia(id: &str) -> Option<Self> {
        let mut rest = id;
        for prefix in ["sm_", "sm", "compute_"] {
            rest = rest.strip_prefix(prefix).unwrap_or(rest);
        }
        for suffix in ["-real", "-virtual", "+ptx", "a", "f"] {
            rest = rest.strip_suffix(suffix).unwrap_or(rest);
        }
        let processor = Processor::named(&format!("sm_{}", rest.replacen('.', "", 1)))?;
        Some(Self::reported(processor.name))
    }

    fn product(typed: &str) -> Result<Self, Error> {
        match product::named(typed).as_slice() {
            [] => Err(Error(format!("unknown GPU `{typed}`{}", hint(typed)))),
            [Product { name, processor }] => Ok(Self { id: Target::new(processor), product: Some(name) }),
            several => {
                let each: Vec<String> = several
                    .iter()
                    .map(|product| format!("{} ({})", product.name, product.processor))
                    .collect();
                Err(Error(format!("`{typed}` could be {}; say which", each.join(" or "))))
            }
        }
    }
}

/// A GPU that is newer than the table is one digit away from an older one, whose code it may not
/// run. So only a slip that leaves the number alone gets a suggestion.
fn hint(typed: &str) -> String {
    if let Some(product) = product::mistyped(typed) {
        return format!("; did you mean {}?", product.name);
    }
    let id = typed.split(':').next().unwrap_or(typed).to_lowercase();
    let number = |id: &str| id.trim_start_matches(|c: char| !c.is_ascii_digit()).to_owned();
    let names = Processor::all().iter().map(|processor| processor.name);
    let suggestion = text::suggestion(&id, names.filter(|name| number(name) == number(&id)));
    if suggestion.is_empty() || id.chars().take_while(|c| !c.is_ascii_digit()).count() < "sm".len() {
        return "; name a known product, or a target such as sm_90 or gfx942".into();
    }
    suggestion
}

impl FromStr for Gpu {
    type Err = Error;

    fn from_str(typed: &str) -> Result<Self, Error> {
        let typed = typed.trim();
        let id: String = typed.to_lowercase().split_whitespace().collect();
        let id = id.strip_prefix("amdgcn-amd-amdhsa--").unwrap_or(&id);
        if let Some(parsed) = Self::amd(id) {
            return parsed;
        }
        Self::nvidia(id).map_or_else(|| Self::product(typed), Ok)
    }
}

impl fmt::Display for Gpu {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        match self.product {
            Some(product) => write!(formatter, "{product} ({})", self.id),
            None => self.id.fmt(formatter),
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn ids(list: &str) -> String {
        let gpus = Gpu::parse_list(list).unwrap();
        gpus.iter().map(|gpu| gpu.id.as_str()).collect::<Vec<_>>().join(" ")
    }

    #[test]
    fn gpus_parse_as_people_type_them() {
        assert_eq!(ids(" GFX90A:XNACK+ ;gfx1100,"), "gfx90a:xnack+ gfx1100");
        assert_eq!(ids("AMD Instinct mi300x, radeon rx 7900xtx"), "gfx942 gfx1100");
        assert_eq!(ids("8.9;90a-real;12.0+PTX;NVIDIA GeForce RTX 4090"), "sm_89 sm_90 sm_120 sm_89");
        assert_eq!(ids("NVIDIA A100-SXM4-80GB,NVIDIA H100 80GB HBM3,GB200"), "sm_80 sm_90 sm_100");
        assert_eq!(ids("gfx908 gfx90a"), "gfx908 gfx90a");
    }

    #[test]
    fn every_product_names_its_own_processor() {
        for processor in Processor::all() {
            for product in processor.products() {
                assert_eq!(ids(product), processor.name, "{product}");
            }
        }
    }

    #[test]
    fn typos_get_a_suggestion() {
        let error = |typed: &str| typed.parse::<Gpu>().unwrap_err().to_string();
        assert_eq!(error("gxf90a"), "unknown GPU `gxf90a`; did you mean gfx90a?");
        assert_eq!(error("gfx1100:xnack+"), "gfx1100 has no setting `xnack+`; its settings: none");
    }
}
