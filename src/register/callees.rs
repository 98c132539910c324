//! Tells the runtime's functions from the file's own, so that the tracer never enters the former.
//!
//! A shared runtime's are imports, with names. A static one's are often stripped, and are known by
//! what they are handed. That leaves a function that takes only the module: it is either a helper
//! full of registrations or `__cudaRegisterFatBinaryEnd`. Each entry point of NVIDIA's runtime
//! starts by calling the function that fetches its state, and nothing else can call that one.

use foldhash::{HashMap, HashSet};

use super::Wrapper;
use super::calls::{self, Call};
use crate::host::Image;
use crate::machine::{Decoder, Machine, peek};
use crate::model::Runtime;

/// The first argument of a function that is being entered.
#[derive(Clone, Copy)]
pub enum Handed<'w> {
    Wrapper(&'w Wrapper),
    Module(Runtime),
    Nothing,
}

pub struct Callees {
    imported_runtimes: Vec<Runtime>,
    /// For each address that control has passed to, the import that it stands for, if any.
    imports: HashMap<u64, Option<Call>>,
    /// A static runtime's functions, by address.
    linked_in: HashMap<u64, Call>,
    /// What those functions call first. A file can hold several copies of the runtime.
    state_getters: HashSet<u64>,
}

impl Callees {
    pub fn new(image: &Image) -> Self {
        let mut imported_runtimes = vec![Runtime::Hip, Runtime::Cuda];
        imported_runtimes.retain(|runtime| calls::is_imported(image, *runtime));
        let (imports, linked_in, state_getters) = Default::default();
        Self { imported_runtimes, imports, linked_in, state_getters }
    }

    pub fn knows_by_name(&self, runtime: Runtime) -> bool {
        self.imported_runtimes.contains(&runtime)
    }

    pub fn is_linked_in(&self, function: u64) -> bool {
        self.linked_in.contains_key(&function)
    }

    /// `None` for code that must be run to know what it does.
    pub fn identify(
        &mut self,
        decoder: &mut impl Decoder,
        machine: &Machine,
        target: u64,
        handed: Handed,
    ) -> Option<Call> {
        let image = machine.memory.image;
        let import = *self.imports.entry(target).or_insert_with(|| imported(decoder, image, target));
        match handed {
            _ if import.is_some() => import,
            Handed::Wrapper(wrapper) if !self.knows_by_name(wrapper.runtime) => {
                self.taking_wrapper(decoder, machine, target, wrapper)
            }
            Handed::Module(runtime) if !self.knows_by_name(runtime) => {
                self.taking_module(decoder, machine, target, runtime)
            }
            _ => None,
        }
    }

    fn taking_wrapper(
        &mut self,
        decoder: &mut impl Decoder,
        machine: &Machine,
        function: u64,
        wrapper: &Wrapper,
    ) -> Option<Call> {
        if calls::is_link_helper(machine, decoder.convention(), wrapper) {
            return None;
        }
        let is_new = self.linked_in.insert(function, Call::FatBinary).is_none();
        if is_new && wrapper.runtime == Runtime::Cuda {
            self.state_getters.extend(peek::first_callee(decoder, machine.memory.image, function));
        }
        Some(Call::FatBinary)
    }

    fn taking_module(
        &mut self,
        decoder: &mut impl Decoder,
        machine: &Machine,
        function: u64,
        runtime: Runtime,
    ) -> Option<Call> {
        if let Some(known) = self.linked_in.get(&function) {
            return Some(*known);
        }
        let convention = decoder.convention();
        let call = if calls::has_handle_and_name(machine, convention) {
            calls::by_arguments(machine, convention, runtime)?
        } else {
            let first_callee = peek::first_callee(decoder, machine.memory.image, function)?;
            self.state_getters.contains(&first_callee).then_some(Call::Irrelevant)?
        };
        self.linked_in.insert(function, call);
        Some(call)
    }
}

/// What `target` does, if it is an import, a thunk for one, or anything else that is not code.
fn imported(decoder: &mut impl Decoder, image: &Image, target: u64) -> Option<Call> {
    if let Some(name) = image.imports.name_at(peek::behind_thunks(decoder, target)) {
        return Some(calls::by_name(name));
    }
    (!image.is_code(target)).then_some(Call::Irrelevant)
}
