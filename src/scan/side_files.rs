//! The files that libraries load for one GPU.

pub fn is_looked_for(path: &str) -> bool {
    path.contains("TensileLibrary")
}
