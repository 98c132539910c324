//! The names that a file gives to its own addresses.

use foldhash::HashSet;
use object::{BinaryFormat, ExportTarget, NameOrOrdinal, Object, ObjectSymbol, SymbolKind};

use super::Image;
use crate::bytes;

impl<'a> Image<'a> {
    /// Those of `addresses` at which other files can find a symbol by name.
    pub fn exported(&self, addresses: &HashSet<u64>) -> HashSet<u64> {
        let symbols = if self.is_linked() { self.file.dynamic_symbols() } else { self.file.symbols() };
        let global =
            symbols.filter(ObjectSymbol::is_global).filter_map(|symbol| self.symbol_address(&symbol));
        let named = self.pe_exports().map(|(address, _)| address);
        global.chain(named).filter(|address| addresses.contains(address)).collect()
    }

    pub fn symbol_address(&self, symbol: &object::Symbol) -> Option<u64> {
        let section = symbol.section_index()?;
        let base = if self.is_linked() { 0 } else { self.section_address(section)? };
        Some(base.wrapping_add(symbol.address()))
    }

    /// Calls `found` with each function or variable whose address is `wanted`.
    pub fn symbols(&self, wanted: impl Fn(u64) -> bool, mut found: impl FnMut(u64, &'a [u8])) {
        let dynamic = self.file.symbol_table().is_none().then(|| self.file.dynamic_symbols());
        for symbol in self.file.symbols().chain(dynamic.into_iter().flatten()) {
            // Linkers put markers such as `__bss_start` at the address of whatever comes next.
            if let Some(address) = self.symbol_address(&symbol).filter(|address| wanted(*address))
                && matches!(symbol.kind(), SymbolKind::Text | SymbolKind::Data)
                && (self.is_windows() || symbol.size() > 0)
                && let Ok(name @ [first, ..]) = symbol.name_bytes()
                && !b".$".contains(first)
            {
                found(address, name);
            }
        }
        for (address, name) in self.pe_exports().filter(|(address, _)| wanted(*address)) {
            found(address, name);
        }
    }

    fn pe_exports(&self) -> impl Iterator<Item = (u64, &'a [u8])> {
        let exports = (self.file.format() == BinaryFormat::Pe).then(|| self.file.exports().ok()).flatten();
        exports.into_iter().flatten().map_while(Result::ok).filter_map(|export| {
            let (NameOrOrdinal::Name(name), ExportTarget::Address { address }) =
                (export.name(), export.target())
            else {
                return None;
            };
            let at = bytes::offset_in(self.data, name)?;
            Some((address, &self.data[at..at + name.len()]))
        })
    }
}
