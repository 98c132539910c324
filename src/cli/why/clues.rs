//! What an error line, a log or a bare name says about the failure.

use crate::gpu::Gpu;
use crate::name::{Abi, Pattern};
use crate::rules::Rule;

/// A log that repeats thousands of names has its answer in the first ones.
pub const MOST_NAMES: usize = 64;

/// Each is followed by a name.
const NAMING: [&str; 4] = [
    "cannot find symbol with name",
    "cannot create globalvar obj for symbol",
    "cannot find the function",
    "cannot find symbol",
];

/// Each is followed, somewhere on its line, by the target that the GPU asked for.
const TARGETING: [&str; 3] =
    ["cannot find co in the bundle", "no compatible code objects found for", "missing co for these isas"];

const NO_CODE: [&str; 14] = [
    "nobinaryforgpu",
    "errorinvalidimage",
    "invalidkernelfile",
    "invalid kernel file",
    "kernel image is",
    "nokernelimagefordevice",
    "cuda_error_no_binary_for_gpu",
    "sharedobjectinitfailed",
    "shared object initialization failed",
    "kpack_load_code_object failed",
    "kpack code objects",
    "cannot retrieve static function",
    "unable to find code object",
    "couldn't find binary for current devices",
];

const NO_NAME: [&str; 7] = [
    "invalid device function",
    "invaliddevicefunction",
    "named symbol not found",
    "cudaerrorsymbolnotfound",
    "invalid device symbol",
    "errorinvalidsymbol",
    "cuda_error_not_found",
];

/// The faults that keep a whole module from loading, which any of the messages can stem from.
pub const MODULE_RULES: [Rule; 5] = [
    Rule::MissingTarget,
    Rule::RuntimeTooOld,
    Rule::MissingKpack,
    Rule::UnlinkedDeviceCode,
    Rule::DamagedDeviceCode,
];

#[derive(Default)]
pub struct Clues {
    pub names: Vec<Pattern>,
    pub gpus: Vec<Gpu>,
    /// The rules that could explain a message that gives no name.
    pub suspects: Vec<Rule>,
}

impl Clues {
    pub fn parse(text: &str) -> Self {
        let text = anstream::adapter::strip_str(text).to_string();
        let lines: Vec<&str> =
            text.split(['\n', '\r']).map(str::trim).filter(|line| !line.is_empty()).collect();
        let mut clues = Self::default();
        lines.iter().for_each(|line| clues.read_line(line));
        if clues.is_empty() {
            let is_mangled = |word: &&str| word.len() > 4 && Abi::of(word) != Abi::Plain;
            let words =
                lines.iter().flat_map(|line| line.split([' ', '\t', '\'', '"', ',', '(', ')', '=', ':']));
            let mangled: Vec<&str> = words.filter(is_mangled).collect();
            // One line that is a name and nothing else is taken for a demangled one.
            let is_a_name = |line: &str| !head(line).contains(' ');
            let names =
                if mangled.is_empty() && lines.len() == 1 && is_a_name(lines[0]) { &lines } else { &mangled };
            names.iter().for_each(|name| clues.add_name(name));
        }
        clues
    }

    pub fn is_empty(&self) -> bool {
        self.names.is_empty() && self.suspects.is_empty()
    }

    fn read_line(&mut self, line: &str) {
        // Terminals and editors change the spacing, and people the letter case.
        let line = line.split_whitespace().collect::<Vec<&str>>().join(" ");
        let lower = line.to_ascii_lowercase();
        let after = |phrase: &&str| lower.find(phrase).map(|at| &line[at + phrase.len()..]);
        let says = |phrases: &[&str]| phrases.iter().any(|phrase| lower.contains(phrase));
        let named = NAMING
            .iter()
            .find_map(after)
            .map(|rest| rest.trim_start().strip_prefix(':').unwrap_or_default().trim());
        if let Some(name) = named.filter(|name| !name.is_empty()) {
            return self.add_name(name);
        }
        if says(&TARGETING) {
            let asked = lower
                .rsplit_once("isa")
                .filter(|(_, rest)| rest.contains("gfx"))
                .map_or(&*lower, |(_, rest)| rest);
            self.add_gpu(asked.rsplit_once("found for").map_or(asked, |(_, rest)| rest));
        }
        if named.is_some() || says(&NO_NAME) {
            self.suspect(&[Rule::MissingKernel, Rule::MissingVariable]);
        }
        if named.is_some() || says(&NO_NAME) || says(&NO_CODE) || says(&TARGETING) {
            self.suspect(&MODULE_RULES);
        }
        if says(&["illegal memory access", "memory access fault", "errorillegaladdress"]) {
            self.suspect(&[Rule::ArgumentLayout, Rule::NameCollision, Rule::HandleMismatch]);
        }
        if lower.contains("undefined")
            && says(&["__hip_fatbin", "__hip_gpubin_handle", "__cudaregisterlinkedbinary"])
        {
            self.suspect(&[Rule::UnlinkedDeviceCode]);
        }
        self.add_announced_gpu(&lower);
        if lower.contains("cannot register static global var") {
            self.suspect(&[Rule::NameCollision]);
        }
    }

    fn suspect(&mut self, rules: &[Rule]) {
        self.suspects.extend(rules);
        self.suspects.sort();
        self.suspects.dedup();
    }

    fn add_name(&mut self, text: &str) {
        let text = text.trim_matches(['"', '\'', ' ']).trim_start_matches('`');
        let name = leading_name(text);
        if !name.is_empty()
            && self.names.len() < MOST_NAMES
            && self.names.iter().all(|known| known.text != name)
        {
            self.names.push(Pattern::new(name));
        }
    }

    /// Programs say which GPU they found: `Device 0: Radeon RX 7900 XTX, gfx1100`, `with CUDA
    /// capability sm_75`, `compute capability 8.9`.
    fn add_announced_gpu(&mut self, line: &str) {
        let is_numbered = |(_, rest): (&str, &str)| rest.starts_with(|c: char| c.is_ascii_digit());
        if line.split_once("device ").is_some_and(is_numbered) || line.contains("gcnarchname") {
            self.add_gpu(line);
        }
        let capability = ["with cuda capability ", "of cuda capability ", ", compute capability "]
            .iter()
            .find_map(|phrase| line.split_once(phrase));
        let word = capability.and_then(|(_, rest)| rest.split([' ', ',']).next());
        let gpu = word.and_then(|word| word.trim_end_matches('.').parse().ok());
        self.gpus.extend(gpu.filter(|gpu| !self.gpus.contains(gpu)));
    }

    fn add_gpu(&mut self, text: &str) {
        let Some(start) = text.find("gfx") else { return };
        let id = text[start..]
            .split(|c: char| !c.is_ascii_alphanumeric() && !":+-".contains(c))
            .next()
            .unwrap_or_default();
        let gpu = Gpu::reported(id.trim_end_matches(':'));
        // The runtime asks for a GPU's generic target too, which says nothing new.
        if !gpu.target().is_generic() && !self.gpus.contains(&gpu) && self.gpus.len() < MOST_NAMES {
            self.gpus.push(gpu);
        }
    }
}

/// A demangled name up to its first bracket, which has no spaces.
fn head(text: &str) -> String {
    let text =
        text.trim_start_matches("void ").trim_start_matches("__cdecl ").replace(crate::name::ANONYMOUS, "_");
    text.split(['<', '(']).next().unwrap_or_default().into()
}

/// The name at the start of `text`, without what the log goes on to say.
fn leading_name(text: &str) -> &str {
    let word = text.split([' ', '"', ',', ';', '\\']).next().unwrap_or(text).trim_end_matches(['`', '\'']);
    if Abi::of(word) != Abi::Plain || head(text).contains(' ') || !text.contains(['<', '(', ' ']) {
        return word.strip_suffix('.').filter(|rest| !rest.ends_with('.')).unwrap_or(word);
    }
    let mut depth = 0usize;
    for (at, character) in text.char_indices() {
        match character {
            '<' | '(' => depth += 1,
            '>' | ')' => depth = depth.saturating_sub(1),
            _ => {}
        }
        if character == ')' && depth == 0 && !text[at + 1..].starts_with("::") {
            return &text[..=at];
        }
    }
    text
}
