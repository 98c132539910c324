//! Runs a file's initializers on the abstract machine and records what they register.
//!
//! Every call is entered, because helpers, thunks and outlined code all hide registrations. Until
//! a function is known to take part in registering, it runs on trial: when it branches on
//! something unknown or outstays its steps, it is abandoned as if it had returned. A function
//! that does take part must be followed to its end, or the file is reported as unchecked.

use foldhash::HashMap;

use super::HostModule;
use super::calls::{self, Call, Signature};
use super::wrapper::Wrapper;
use crate::host::{Cpu, Image};
use crate::machine::{Aarch64, Convention, Decoder, Flow, Machine, Memory, Registers, STACK_TOP, Value, x86};
use crate::model::Runtime;

/// Module handles are made-up addresses from here on.
const MODULES: u64 = 0x7e00_0000_0000;
const FINISHED: u64 = 0x7d00_0000_0000;
/// Steps on trial for a function that has shown no link to a GPU, and for one that has.
const STRANGER_STEPS: u64 = 128;
const SUSPECT_STEPS: u64 = 4096;
/// Steps are earned by results, so a constructor that loops runs out of them.
const FIRST_STEPS: u64 = 2_000_000;
const STEPS_PER_RESULT: u64 = 128;
const MOST_REGISTRATIONS: usize = 2_000_000;
const DEEPEST_CALL: usize = 64;

#[derive(Default)]
pub struct Trace<'a> {
    pub modules: Vec<HostModule<'a>>,
    pub unchecked: Vec<String>,
    /// How many constructors registered names against a module that another one had registered.
    pub sharing_constructors: usize,
}

pub fn trace<'a>(image: &Image<'a>, wrappers: &[Wrapper], patient: bool) -> Trace<'a> {
    match image.cpu {
        Some(Cpu::Aarch64) => {
            Tracer::new(image, wrappers, Aarch64::default(), patient).run_all(&image.initializers)
        }
        _ => {
            let places: Vec<u64> = wrappers.iter().map(|wrapper| wrapper.address).collect();
            let mut initializers = image.initializers.clone();
            initializers
                .retain(|start| !image.initializers_are_guessed() || x86::mentions(image, *start, &places));
            Tracer::new(image, wrappers, x86::X86::new(image), patient).run_all(&initializers)
        }
    }
}

struct Frame {
    returns_to: u64,
    /// As they were on entry.
    registers: Registers,
    /// The step at which its trial ends; `None` once it must be followed to the end.
    deadline: Option<u64>,
}

struct Tracer<'i, 'a, D> {
    image: &'i Image<'a>,
    wrappers: &'i [Wrapper],
    decoder: D,
    convention: &'static Convention,
    machine: Machine<'i, 'a>,
    frames: Vec<Frame>,
    /// What the functions met so far turned out to be, by address.
    callees: HashMap<u64, Option<Call>>,
    runtime_is_named: [bool; 2],
    trace: Trace<'a>,
    /// The initializer, or the helper that it last handed a module to.
    unit: u64,
    trial_steps: u64,
    steps: u64,
    allowed_steps: u64,
    allowed_registrations: usize,
}

impl<'i, 'a, D: Decoder> Tracer<'i, 'a, D> {
    fn new(image: &'i Image<'a>, wrappers: &'i [Wrapper], decoder: D, patient: bool) -> Self {
        Self {
            image,
            wrappers,
            convention: decoder.convention(),
            decoder,
            machine: Machine { registers: Registers::default(), flags: None, memory: Memory::new(image) },
            frames: Vec::new(),
            callees: HashMap::default(),
            runtime_is_named: [Runtime::Hip, Runtime::Cuda].map(|runtime| calls::is_imported(image, runtime)),
            trace: Trace::default(),
            unit: 0,
            trial_steps: if patient { 16 * SUSPECT_STEPS } else { STRANGER_STEPS },
            steps: 0,
            allowed_steps: FIRST_STEPS,
            // Each takes at least a name and a few instructions or a table entry.
            allowed_registrations: (image.data.len() / 16).min(MOST_REGISTRATIONS),
        }
    }

    fn run_all(mut self, initializers: &[u64]) -> Trace<'a> {
        let mut seen = foldhash::HashSet::default();
        for start in initializers.iter().filter(|start| seen.insert(**start)) {
            let before = (self.trace.modules.len(), self.allowed_registrations);
            self.allowed_steps += STRANGER_STEPS;
            if let Err(cause) = self.run(*start) {
                self.trace.unchecked.push(format!("the constructor at {start:#x} {cause}"));
            }
            let shares = self.trace.modules.len() == before.0 && self.allowed_registrations < before.1;
            self.trace.sharing_constructors += usize::from(shares);
        }
        self.trace
    }

    fn run(&mut self, start: u64) -> Result<(), String> {
        self.unit = start;
        self.frames.clear();
        self.machine.memory.clear_stack();
        (self.machine.registers, self.machine.flags) = Default::default();
        self.machine.registers.set(self.convention.stack_pointer, Some(STACK_TOP));
        match self.convention.link {
            Some(link) => self.machine.registers.set(link, Some(FINISHED)),
            None => self.machine.push(self.convention.stack_pointer, Some(FINISHED)),
        }
        self.push_frame(FINISHED);
        let mut address = start;
        while let Some(frame) = self.frames.last() {
            self.steps += 1;
            if self.steps > self.allowed_steps {
                return self.frames[0].deadline.map(drop).ok_or_else(|| "does not finish".into());
            }
            let overdue = frame.deadline.is_some_and(|deadline| self.steps > deadline)
                || self.frames.len() > DEEPEST_CALL;
            let next = match if overdue { Flow::Stuck } else { self.decoder.step(&mut self.machine, address) }
            {
                Flow::Next(next) if self.image.imports.name_at(next).is_none() => {
                    address = next;
                    continue;
                }
                Flow::Next(target) | Flow::Jump(Some(target)) => self.arrive(target)?,
                Flow::Call { target, returns_to } => {
                    self.push_frame(returns_to);
                    target.map(|target| self.arrive(target)).transpose()?.flatten()
                }
                Flow::Jump(None) | Flow::Stuck => None,
            };
            address = match next {
                Some(next) => next,
                None => self.abandon().ok_or_else(|| format!("cannot be followed past {address:#x}"))?,
            };
        }
        Ok(())
    }

    fn push_frame(&mut self, returns_to: u64) {
        let inherited = self.frames.last().and_then(|frame| frame.deadline);
        let deadline = Some(inherited.unwrap_or(self.steps + self.trial_steps));
        self.frames.push(Frame { returns_to, registers: self.machine.registers, deadline });
    }

    /// Gives up on the innermost function if it is on trial, and says where to go on.
    fn abandon(&mut self) -> Value {
        let frame = self.frames.pop().filter(|frame| frame.deadline.is_some())?;
        self.machine.registers = frame.registers;
        if let Some(module) = self.module_in(0) {
            self.trace.modules[module].doubtful = true;
            // With a handle and a name in hand, it may have been a registration itself.
            self.argument(1).zip(self.argument(3)).is_none().then_some(())?;
        }
        self.machine.leave(self.convention);
        self.machine.clobber(self.convention);
        Some(frame.returns_to)
    }

    /// Handles a transfer of control to `target`, and says where decoding goes on.
    fn arrive(&mut self, mut target: u64) -> Result<Value, String> {
        // A runtime function returns at once, and may return into another.
        for _ in 0..DEEPEST_CALL {
            if let Some(depth) = self.frames.iter().rposition(|frame| frame.returns_to == target) {
                self.frames.truncate(depth);
                return Ok(Some(target));
            }
            let call = self.identify(target);
            if call.is_none() && self.image.code(target).is_some() {
                self.try_tail_callee();
                self.weigh_arguments(target);
                return Ok(Some(target));
            }
            let mut result = None;
            match call {
                Some(Call::FatBinary) => result = Some(self.open_module(0)?),
                Some(Call::Register(signature)) => self.register(signature)?,
                Some(Call::LinkedBinary) => {
                    let (callback, module) = (self.argument(0), self.open_module(1)?);
                    if let Some(opened) = self.trace.modules.last_mut() {
                        opened.awaits_device_link = true;
                    }
                    self.machine.registers.set(self.convention.arguments[0], Some(module));
                    return Ok(callback);
                }
                Some(Call::Unknown) => return Err("calls a registration function that is not known".into()),
                Some(Call::Transparent) | None => {}
            }
            let Some(caller) = self.machine.leave(self.convention) else { return Ok(None) };
            if call != Some(Call::Transparent) {
                self.machine.clobber(self.convention);
                self.machine.registers.set(self.convention.result, result);
            }
            target = caller;
        }
        Ok(None)
    }

    /// Whether control has just passed to another function, by a call or a tail call. A jump
    /// inside a function leaves its stack frame in place.
    fn is_entering(&self) -> bool {
        let stack = |registers: &Registers| registers.get(self.convention.stack_pointer);
        self.frames.last().is_some_and(|frame| stack(&frame.registers) == stack(&self.machine.registers))
    }

    /// A constructor ends by jumping to `atexit`, which need not be followed to its end.
    fn try_tail_callee(&mut self) {
        if self.is_entering()
            && let Some(frame) = self.frames.pop_if(|frame| frame.deadline.is_none())
        {
            self.push_frame(frame.returns_to);
        }
    }

    fn identify(&mut self, target: u64) -> Option<Call> {
        let import = self.image.imports.name_at(target);
        if let Some(name @ [_, ..]) = import {
            return *self.callees.entry(target).or_insert_with(|| calls::by_name(name));
        }
        if !self.is_entering() {
            return None;
        }
        let is_unnamed = |runtime: &Runtime| !self.runtime_is_named[*runtime as usize];
        if let Some(wrapper) = self.wrapper_in(0) {
            return (is_unnamed(&wrapper.runtime)
                && !calls::is_link_helper(&self.machine, self.convention, wrapper))
            .then_some(Call::FatBinary);
        }
        let runtime = Some(self.trace.modules[self.module_in(0)?].wrapper.runtime).filter(is_unnamed)?;
        let known = self.callees.entry(target).or_default();
        *known = known.or_else(|| calls::by_arguments(&self.machine, self.convention, runtime));
        *known
    }

    /// A function that is handed a wrapper or a module is probably a helper.
    fn weigh_arguments(&mut self, function: u64) {
        let module = self.module_in(0).map(|module| self.trace.modules[module].wrapper.runtime);
        if module.is_some()
            && self.argument(3).is_none()
            && self.frames.last().is_some_and(|frame| frame.deadline.is_some())
        {
            self.unit = function;
        }
        if module.is_some_and(|runtime| self.runtime_is_named[runtime as usize]) {
            self.commit();
        } else if module.is_some() || self.wrapper_in(0).or(self.wrapper_in(1)).is_some() {
            let deadline = self.steps + SUSPECT_STEPS;
            for own in self.frames.iter_mut().filter_map(|frame| frame.deadline.as_mut()) {
                *own = deadline.max(*own);
            }
        }
    }

    fn commit(&mut self) {
        self.frames.iter_mut().for_each(|frame| frame.deadline = None);
    }

    fn earn(&mut self) -> Result<(), String> {
        self.commit();
        self.allowed_steps += STEPS_PER_RESULT;
        self.allowed_registrations = (self.allowed_registrations.checked_sub(1))
            .ok_or("registers more names than the file can hold, or than the limit of 2,000,000")?;
        Ok(())
    }

    fn argument(&self, index: usize) -> Value {
        self.machine.argument(self.convention, index, 8)
    }

    fn wrapper_in(&self, argument: usize) -> Option<&'i Wrapper> {
        let found = self.wrappers.binary_search_by_key(&self.argument(argument)?, |wrapper| wrapper.address);
        self.wrappers.get(found.ok()?)
    }

    fn module_in(&self, argument: usize) -> Option<usize> {
        let index = usize::try_from(self.argument(argument)?.checked_sub(MODULES)? / 16).ok()?;
        (index < self.trace.modules.len()).then_some(index)
    }

    fn open_module(&mut self, argument: usize) -> Result<u64, String> {
        self.earn()?;
        let wrapper =
            *self.wrapper_in(argument).ok_or("registers something that is no fat binary wrapper")?;
        let mut module = HostModule::new(wrapper);
        if let Some(list) = wrapper.prelinked_list {
            let slots = (0..self.wrappers.len() as u64).map(|index| list.wrapping_add(8 * index));
            let parts =
                slots.map_while(|slot| self.machine.memory.load(Some(slot), 8).filter(|part| *part != 0));
            module.prelinked = parts.collect();
            module.prelinked.sort_unstable();
            self.allowed_steps = self.allowed_steps.saturating_sub(module.prelinked.len() as u64);
        }
        self.trace.modules.push(module);
        Ok(MODULES + 16 * (self.trace.modules.len() as u64 - 1))
    }

    fn register(&mut self, signature: Signature) -> Result<(), String> {
        self.earn()?;
        let module = self.module_in(0).ok_or("registers a name against an unknown module")?;
        let registration = calls::registration(&self.machine, self.convention, signature);
        let mut registration = registration.ok_or("registers a name that could not be recovered")?;
        registration.unit = self.unit;
        self.trace.modules[module].registrations.push(registration);
        Ok(())
    }
}
