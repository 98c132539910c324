//! The known processors, read from `processors.txt`.

use std::sync::LazyLock;

#[derive(Debug)]
pub struct Processor {
    pub name: &'static str,
    /// The low byte of `e_flags` in an AMDGPU code object.
    pub elf_value: Option<u8>,
    features: &'static str,
    pub generic: Option<&'static str>,
    products: Vec<&'static str>,
}

static PROCESSORS: LazyLock<Vec<Processor>> = LazyLock::new(|| {
    let mut processors = Vec::new();
    for [name, elf_value, features, generic, products] in super::rows(include_str!("processors.txt")) {
        if !name.is_empty() {
            processors.push(Processor {
                name,
                elf_value: u8::from_str_radix(elf_value, 16).ok(),
                features,
                generic: Some(generic).filter(|generic| !generic.is_empty()),
                products: Vec::new(),
            });
        }
        if let Some(processor) = processors.last_mut() {
            processor.products.extend(products.split(", ").filter(|product| !product.is_empty()));
        }
    }
    processors
});

impl Processor {
    pub fn all() -> &'static [Self] {
        &PROCESSORS
    }

    pub fn named(name: &str) -> Option<&'static Self> {
        PROCESSORS.iter().find(|processor| processor.name == name)
    }

    pub fn with_elf_value(value: u8) -> Option<&'static Self> {
        PROCESSORS.iter().find(|processor| processor.elf_value == Some(value))
    }

    pub fn has_feature(&self, feature: &str) -> bool {
        self.features.split(' ').any(|known| known == feature)
    }

    pub fn products(&self) -> impl Iterator<Item = &'static str> {
        self.products.iter().copied()
    }
}
