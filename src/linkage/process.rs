//! Which files the dynamic linker loads together, and in what order.
//!
//! Each file that no other needs starts a process. Two orders matter there. Symbols are looked up
//! breadth first from that file. Constructors run depth first, a library's before those of its
//! users, and among unrelated libraries the one named last goes first (glibc's `_dl_sort_maps`).

use std::cell::RefCell;
use std::fs;
use std::path::{Path, PathBuf};

use foldhash::fast::RandomState;
use foldhash::{HashMap, HashSet};
use indexmap::IndexSet;

use crate::input::Origin;
use crate::model::Linkage;
use crate::text::path::{SEPARATORS, file_name, resolved, without_detours};

pub struct LinkedFile {
    pub origin: Origin,
    pub linkage: Linkage,
}

/// Files are known by their positions in the list that was given.
pub struct Process {
    /// It starts with the file that needs the others.
    pub lookup_order: Vec<usize>,
    pub constructor_order: Vec<usize>,
}

/// The processes that hold at least two of the `wanted` files.
pub fn processes(files: &[&LinkedFile], wanted: &HashSet<usize>) -> impl Iterator<Item = Process> {
    let resolver = Resolver::new(files);
    let needs: Vec<Vec<Dependency>> = (0..files.len()).map(|file| resolver.needs_of(file)).collect();
    let is_needed: HashSet<usize> = needs.iter().flatten().map(|need| need.file).collect();
    let mut starts: Vec<usize> = (0..files.len()).collect();
    // Files that need each other in a circle come last, and start a process only if none has them.
    starts.sort_by_key(|file| is_needed.contains(file));
    let mut loaded = HashSet::default();
    starts.into_iter().filter_map(move |start| {
        if loaded.contains(&start) {
            return None;
        }
        let process = Process::started_by(start, &needs);
        loaded.extend(process.lookup_order.iter().copied());
        let wanted_in_it = process.lookup_order.iter().filter(|file| wanted.contains(file)).count();
        (wanted_in_it >= 2).then_some(process)
    })
}

struct Dependency<'f> {
    name: &'f str,
    file: usize,
}

impl Process {
    fn started_by(start: usize, needs: &[Vec<Dependency>]) -> Self {
        let mut order: IndexSet<usize, RandomState> = IndexSet::from_iter([start]);
        // A name that has been loaded is never looked for again.
        let mut by_name: HashMap<&str, usize> = HashMap::default();
        let mut dependencies: Vec<Vec<usize>> = Vec::new();
        while let Some(&file) = order.get_index(dependencies.len()) {
            let found = needs[file].iter().map(|need| *by_name.entry(need.name).or_insert(need.file));
            dependencies.push(found.map(|file| order.insert_full(file).0).collect());
        }
        let constructor_order = depth_first(&dependencies).into_iter().map(|at| order[at]).collect();
        Self { lookup_order: order.into_iter().collect(), constructor_order }
    }
}

/// Each position after its dependencies, starting from the last. Position 0 ends the list.
fn depth_first(dependencies: &[Vec<usize>]) -> Vec<usize> {
    let mut is_seen = vec![false; dependencies.len()];
    is_seen[0] = true;
    let mut order = Vec::new();
    for start in (1..dependencies.len()).rev() {
        if std::mem::replace(&mut is_seen[start], true) {
            continue;
        }
        let mut path = vec![(start, dependencies[start].iter())];
        while let Some((file, rest)) = path.last_mut() {
            if let Some(&next) = rest.find(|next| !is_seen[**next]) {
                is_seen[next] = true;
                path.push((next, dependencies[next].iter()));
            } else {
                order.push(*file);
                path.pop();
            }
        }
    }
    order.push(0);
    order
}

/// Finds the input that a needed name leads to.
struct Resolver<'f> {
    files: &'f [&'f LinkedFile],
    /// By file name and by soname, which stands for the links that a package's listing lacks.
    by_name: HashMap<&'f str, Vec<usize>>,
    by_real_path: HashMap<PathBuf, usize>,
    real_paths: Vec<Option<PathBuf>>,
    /// What the disk said of each path that was tried.
    tried: RefCell<HashMap<PathBuf, Option<PathBuf>>>,
}

enum Lookup {
    Input(usize),
    /// The dynamic linker finds a file that is not among the inputs.
    Outside,
}

impl<'f> Resolver<'f> {
    fn new(files: &'f [&'f LinkedFile]) -> Self {
        let mut by_name: HashMap<&str, Vec<usize>> = HashMap::default();
        for (index, file) in files.iter().enumerate() {
            let own_name = file_name(&file.origin.path);
            let soname = file.linkage.soname.as_deref().filter(|soname| *soname != own_name);
            soname
                .into_iter()
                .chain([own_name])
                .for_each(|name| by_name.entry(name).or_default().push(index));
        }
        let real_path = |file: &&LinkedFile| fs::canonicalize(file.origin.on_disk.as_ref()?).ok();
        let real_paths: Vec<Option<PathBuf>> = files.iter().map(real_path).collect();
        let known = real_paths.iter().enumerate().filter_map(|(index, path)| Some((path.clone()?, index)));
        Self { files, by_name, by_real_path: known.collect(), real_paths, tried: RefCell::default() }
    }

    fn needs_of(&self, user: usize) -> Vec<Dependency<'f>> {
        let need =
            |name: &'f String| match self.by_run_path(user, name).or_else(|| self.nearest(user, name))? {
                Lookup::Input(file) => (file != user).then_some(Dependency { name, file }),
                Lookup::Outside => None,
            };
        self.files[user].linkage.needed.iter().filter_map(need).collect()
    }

    fn by_run_path(&self, user: usize, name: &str) -> Option<Lookup> {
        let mut folders = self.files[user].linkage.run_paths.iter();
        folders.find_map(|folder| self.in_folder(user, folder, name))
    }

    fn in_folder(&self, user: usize, folder: &str, name: &str) -> Option<Lookup> {
        let relative = folder.strip_prefix("$ORIGIN").or_else(|| folder.strip_prefix("${ORIGIN}"));
        let on_disk = |real: &Path| match relative {
            Some(rest) => real.with_file_name(format!(".{rest}")),
            None => folder.into(),
        };
        if let Some(real) = &self.real_paths[user]
            && let Some(found) = self.on_disk(on_disk(real).join(name))
            // An absolute path in an unpacked image does not mean this machine's folder.
            && (relative.is_some() || matches!(found, Lookup::Input(_)))
        {
            return Some(found);
        }
        let origin = &self.files[user].origin;
        let wanted = match relative {
            Some(rest) => resolved(&origin.installed, &format!("..{rest}")),
            None => without_detours(folder),
        };
        let is_there = |file: &usize| resolved(&self.files[*file].origin.installed, "..") == wanted;
        self.nearest_of(user, self.named(name).filter(is_there))
    }

    fn on_disk(&self, path: PathBuf) -> Option<Lookup> {
        let mut tried = self.tried.borrow_mut();
        let real = tried.entry(path).or_insert_with_key(|path| fs::canonicalize(path).ok()).as_ref()?;
        Some(self.by_real_path.get(real).map_or(Lookup::Outside, |file| Lookup::Input(*file)))
    }

    /// Whatever the search path is, it most likely leads to the namesake that lies closest.
    fn nearest(&self, user: usize, name: &str) -> Option<Lookup> {
        let beside = self.real_paths[user].as_ref().and_then(|real| self.on_disk(real.with_file_name(name)));
        beside.or_else(|| self.nearest_of(user, self.named(name)))
    }

    fn named(&self, name: &str) -> impl Iterator<Item = usize> {
        self.by_name.get(file_name(name)).into_iter().flatten().copied()
    }

    fn nearest_of(&self, user: usize, candidates: impl Iterator<Item = usize>) -> Option<Lookup> {
        let path = |file: usize| self.files[file].origin.path.split(SEPARATORS);
        let in_common =
            |file: &usize| path(user).zip(path(*file)).take_while(|(one, other)| one == other).count();
        candidates.min_by_key(|file| std::cmp::Reverse(in_common(file))).map(Lookup::Input)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// Each line is a path, then the names that it needs and its run paths.
    fn orders(lines: &[&str]) -> Vec<[String; 2]> {
        let file = |line: &&str| {
            let mut words = line.split(' ').map(String::from);
            let path = words.next().unwrap();
            let (run_paths, needed) = words.partition(|word| word.contains('/'));
            let origin = Origin { installed: path.clone(), path, ..Origin::default() };
            LinkedFile { origin, linkage: Linkage { needed, run_paths, ..Linkage::default() } }
        };
        let files: Vec<LinkedFile> = lines.iter().map(file).collect();
        let listed =
            |order: Vec<usize>| Vec::from_iter(order.iter().map(|at| &*files[*at].origin.path)).join(" ");
        let (list, all) = (Vec::from_iter(&files), (0..files.len()).collect());
        processes(&list, &all)
            .map(|found| [found.lookup_order, found.constructor_order].map(listed))
            .collect()
    }

    #[test]
    fn lookup_is_breadth_first_and_constructors_run_depth_first() {
        assert_eq!(orders(&["a", "b", "main a b"]), [["main a b", "b a main"]]);
        assert_eq!(orders(&["a", "b a", "main a b"]), [["main a b", "a b main"]]);
        assert_eq!(orders(&["a c", "b", "c", "main a b"]), [["main a b c", "c b a main"]]);
        assert_eq!(orders(&["a b", "b a"]), [["a b", "b a"]]);
        assert!(orders(&["a", "b", "main libc"]).is_empty());
    }

    #[test]
    fn run_paths_choose_among_namesakes() {
        let found = |main| orders(&["app/lib/a", "opt/a", "usr/lib/a", main])[0][0].clone();
        assert_eq!(found("app/bin/main a"), "app/bin/main app/lib/a");
        assert_eq!(found("app/bin/main a /none $ORIGIN/../../opt"), "app/bin/main opt/a");
        assert_eq!(found("app/bin/main a /usr/lib/"), "app/bin/main usr/lib/a");
    }
}
