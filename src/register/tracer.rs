//! Runs a file's initializers on the abstract machine and records what they register.
//!
//! # One constructor
//!
//! A compiler adds a function like this to each GPU source, and lists it among the initializers:
//!
//! ```text
//! lea  rdi, [wrapper]            rdi is a constant: the address of a wrapper
//! call __cudaRegisterFatBinary   (1) a module opens, and rax is its made-up address
//! mov  [saved], rax              memory keeps it, also for later initializers
//! mov  rdi, rax
//! lea  rsi, [handle]
//! lea  rcx, ["_Z5scalePf"]
//! call __cudaRegisterFunction    (2) module, handle and name are constants: one registration
//! mov  rdi, [saved]
//! call __cudaRegisterFatBinaryEnd
//! jmp  atexit                    (3)
//! ```
//!
//! The tracer carries out the moves, and plays the runtime's part at (1) and (2). It enters every
//! other function of the file, because helpers, thunks and outlined code all hide registrations.
//! Matching this pattern would not do: no two compilers, levels or code models write it alike.
//!
//! # Trial and commitment
//!
//! Most initializers and most callees have nothing to do with GPUs, and soon branch on something
//! unknown. So every function starts *on trial*: when it gets stuck or outstays its steps, it is
//! abandoned as if it had returned. At (1) the constructor and its callers become *committed*. They
//! must be followed to their end, or the file is unchecked, since a name may come after the place
//! where the tracer stopped. At (3) control passes to another function, which starts a trial of
//! its own.

use std::fmt;

use super::HostModule;
use super::budget::Budget;
use super::callees::{Callees, Handed};
use super::calls::{self, Call, Signature};
use super::wrapper::Wrapper;
use crate::host::{Cpu, Image};
use crate::machine::{Aarch64, Convention, Decoder, Flow, Machine, Registers, THREAD_LOCAL, Value, x86};

/// The runtime's handles for modules are made-up addresses from here on.
const FIRST_MODULE: u64 = 0x7e00_0000_0000;
const MODULE_STRIDE: u64 = 16;
/// The made-up address to which an initializer returns.
const LOADER: u64 = 0x7d00_0000_0000;
/// The length of a trial, in steps, for a function that was handed a wrapper or a module.
const SUSPECT_STEPS: u64 = 4096;
const DEEPEST_CALL: usize = 64;

/// How long a trial lasts for a function that has shown no link to a GPU.
#[derive(Clone, Copy)]
pub enum Patience {
    Brief,
    Long,
}

impl Patience {
    fn steps(self) -> u64 {
        match self {
            Self::Brief => 128,
            Self::Long => 65_536,
        }
    }
}

#[derive(Default)]
pub struct Trace<'a> {
    pub modules: Vec<HostModule<'a>>,
    pub unchecked: Vec<String>,
    /// How many constructors registered names against a module that another one had registered.
    pub sharing_constructors: usize,
}

pub fn trace<'a>(image: &Image<'a>, wrappers: &[Wrapper], patience: Patience) -> Trace<'a> {
    match image.cpu {
        None => Trace::default(),
        Some(Cpu::Aarch64) => {
            Tracer::new(image, wrappers, Aarch64::new(image), patience).run_all(&image.initializers)
        }
        Some(Cpu::X86_64) => {
            let mut initializers = image.initializers.clone();
            if image.initializers_are_guessed() {
                let places: Vec<u64> = wrappers.iter().map(|wrapper| wrapper.address).collect();
                initializers.retain(|start| x86::mentions(image, *start, &places));
            }
            Tracer::new(image, wrappers, x86::X86::new(image), patience).run_all(&initializers)
        }
    }
}

/// A function that has been entered and has not returned.
struct Frame {
    returns_to: u64,
    /// As they were on entry.
    registers: Registers,
    standing: Standing,
}

#[derive(Clone, Copy, PartialEq, Eq)]
enum Standing {
    OnTrial { last_step: u64 },
    Committed,
}

/// Where a step has led.
enum Progress {
    At(u64),
    Stuck,
}

/// Why a constructor's registrations are not all known.
enum Failure {
    Endless,
    StuckAt(u64),
    UnknownFunction,
    NoWrapper,
    UnknownModule,
    UnknownName,
    TooManyNames,
}

impl fmt::Display for Failure {
    fn fmt(&self, formatter: &mut fmt::Formatter<'_>) -> fmt::Result {
        formatter.write_str(match self {
            Self::StuckAt(address) => return write!(formatter, "cannot be followed past {address:#x}"),
            Self::Endless => "does not finish",
            Self::UnknownFunction => "calls a registration function that is not known",
            Self::NoWrapper => "registers something that is no fat binary wrapper",
            Self::UnknownModule => "registers a name against an unknown module",
            Self::UnknownName => "registers a name that could not be recovered",
            Self::TooManyNames => {
                "registers more names than the file can hold, or than the limit of 2,000,000"
            }
        })
    }
}

struct Tracer<'i, 'a, D> {
    image: &'i Image<'a>,
    wrappers: &'i [Wrapper],
    decoder: D,
    convention: &'static Convention,
    machine: Machine<'i, 'a>,
    frames: Vec<Frame>,
    callees: Callees,
    patience: Patience,
    budget: Budget,
    /// The initializer, or the helper that it last handed a module to.
    unit: u64,
    trace: Trace<'a>,
}

impl<'i, 'a, D: Decoder> Tracer<'i, 'a, D> {
    fn new(image: &'i Image<'a>, wrappers: &'i [Wrapper], decoder: D, patience: Patience) -> Self {
        Self {
            image,
            wrappers,
            convention: decoder.convention(),
            decoder,
            machine: Machine::at_load_time(image),
            frames: Vec::new(),
            callees: Callees::new(image),
            patience,
            budget: Budget::for_file(image.data.len()),
            unit: 0,
            trace: Trace::default(),
        }
    }

    fn run_all(mut self, initializers: &[u64]) -> Trace<'a> {
        let mut seen = foldhash::HashSet::default();
        for start in initializers.iter().filter(|start| seen.insert(**start)) {
            let (modules_before, results_before) = (self.trace.modules.len(), self.budget.results());
            self.budget.count_initializer();
            if let Err(failure) = self.run(*start) {
                self.trace.unchecked.push(format!("the constructor at {start:#x} {failure}"));
            }
            if self.trace.modules.len() == modules_before && self.budget.results() > results_before {
                self.trace.sharing_constructors += 1;
            }
        }
        self.trace
    }

    fn run(&mut self, initializer: u64) -> Result<(), Failure> {
        self.unit = initializer;
        self.frames.clear();
        self.machine.enter(self.convention, LOADER);
        self.push_frame(LOADER);
        let mut address = initializer;
        while !self.frames.is_empty() {
            self.budget.spend(1);
            if self.budget.is_out_of_steps() {
                return match self.frames[0].standing {
                    Standing::Committed => Err(Failure::Endless),
                    Standing::OnTrial { .. } => Ok(()),
                };
            }
            address = match self.step(address)? {
                Progress::At(next) => next,
                Progress::Stuck => self.abandon(address)?,
            };
        }
        Ok(())
    }

    fn step(&mut self, address: u64) -> Result<Progress, Failure> {
        if self.is_overdue() {
            return Ok(Progress::Stuck);
        }
        match self.decoder.step(&mut self.machine, address) {
            // In an object file, a conditional tail call leads straight to an import.
            Flow::Next(next) if self.image.imports.name_at(next).is_some() => self.arrive(next),
            Flow::Next(next) => Ok(Progress::At(next)),
            Flow::Jump(Some(target)) | Flow::Return(Some(target)) => self.arrive(target),
            Flow::Call { target, returns_to } => {
                self.push_frame(returns_to);
                target.map_or(Ok(Progress::Stuck), |target| self.arrive(target))
            }
            Flow::Jump(None) | Flow::Return(None) | Flow::Fork { .. } | Flow::Stuck => Ok(Progress::Stuck),
        }
    }

    fn standing(&self) -> Option<Standing> {
        self.frames.last().map(|frame| frame.standing)
    }

    fn is_overdue(&self) -> bool {
        match self.standing() {
            Some(Standing::OnTrial { last_step }) if self.budget.steps() > last_step => true,
            _ => self.frames.len() > DEEPEST_CALL,
        }
    }

    /// What a function on trial calls shares its steps. In a long trial it gets only half of them,
    /// so that a hook that never ends here, such as ThreadSanitizer's, does not use them all up.
    fn push_frame(&mut self, returns_to: u64) {
        let now = self.budget.steps();
        let last_step = match (self.standing(), self.patience) {
            (Some(Standing::OnTrial { last_step }), Patience::Brief) => last_step,
            (Some(Standing::OnTrial { last_step }), Patience::Long) => now.midpoint(last_step),
            (Some(Standing::Committed) | None, patience) => now + patience.steps(),
        };
        let standing = Standing::OnTrial { last_step };
        self.frames.push(Frame { returns_to, registers: self.machine.registers, standing });
    }

    /// Gives up on the innermost function, which is stuck at `address`, and says where to go on.
    fn abandon(&mut self, address: u64) -> Result<u64, Failure> {
        let Some(frame) = self.frames.pop_if(|frame| frame.standing != Standing::Committed) else {
            return Err(Failure::StuckAt(address));
        };
        self.machine.registers = frame.registers;
        if let Some(module) = self.module_in(0) {
            self.trace.modules[module].doubtful = true;
            if calls::has_handle_and_name(&self.machine, self.convention) {
                return Err(Failure::StuckAt(address));
            }
        }
        self.machine.skip_function(self.convention);
        Ok(frame.returns_to)
    }

    /// Handles a call, jump or return to `target`.
    fn arrive(&mut self, mut target: u64) -> Result<Progress, Failure> {
        // A function that is not entered returns at once, and may return into another such.
        for _ in 0..DEEPEST_CALL {
            if let Some(depth) = self.frames.iter().rposition(|frame| frame.returns_to == target) {
                self.frames.truncate(depth);
                return Ok(Progress::At(target));
            }
            self.note_destructor();
            let Some(call) = self.identify(target) else {
                self.put_tail_callee_on_trial();
                self.weigh_arguments(target);
                return Ok(Progress::At(target));
            };
            if call == Call::LinkedBinary {
                return self.call_back_with_module();
            }
            match self.play(target, call)? {
                Some(caller) => target = caller,
                None => break,
            }
        }
        Ok(Progress::Stuck)
    }

    /// The only function that a constructor hands on as a first argument is the one for `atexit`.
    fn note_destructor(&mut self) {
        let is_constructor = self.frames.first().is_some_and(|frame| frame.standing == Standing::Committed);
        if is_constructor
            && let Some(function) = self.argument(0).filter(|address| *address < FIRST_MODULE)
            && self.image.is_code(function)
            && let Some(module) = self.trace.modules.last_mut()
        {
            module.destructor.get_or_insert(function);
        }
    }

    /// `None` for code that must be run to know what it does.
    fn identify(&mut self, target: u64) -> Option<Call> {
        let handed = if self.is_entering() { self.handed() } else { Handed::Nothing };
        self.callees.identify(&mut self.decoder, &self.machine, target, handed)
    }

    fn handed(&self) -> Handed<'i> {
        if let Some(wrapper) = self.wrapper_in(0) {
            Handed::Wrapper(wrapper)
        } else if let Some(module) = self.module_in(0) {
            Handed::Module(self.trace.modules[module].wrapper.runtime)
        } else {
            Handed::Nothing
        }
    }

    /// Does what the function that was just entered would do, and says where it returns to.
    fn play(&mut self, function: u64, call: Call) -> Result<Value, Failure> {
        let result = match call {
            Call::FatBinary => {
                let module = self.open_module(0)?;
                let linked_runtime = self.callees.is_linked_in(function).then_some(function);
                if let Some(opened) = self.trace.modules.last_mut() {
                    opened.linked_runtime = linked_runtime;
                }
                Some(module)
            }
            Call::Register(signature) => {
                self.register(signature)?;
                None
            }
            Call::ThreadLocalAddress => Some(THREAD_LOCAL),
            Call::ThreadLocalOffset => {
                self.machine.registers.set(self.convention.result, Some(0));
                return Ok(self.machine.leave(self.convention));
            }
            Call::Transparent => return Ok(self.machine.leave(self.convention)),
            Call::Unknown => return Err(Failure::UnknownFunction),
            Call::LinkedBinary | Call::Irrelevant => None,
        };
        let caller = self.machine.skip_function(self.convention);
        self.machine.registers.set(self.convention.result, result);
        Ok(caller)
    }

    /// Does what nvcc's device-link stub would do for an object that has not met it yet.
    fn call_back_with_module(&mut self) -> Result<Progress, Failure> {
        let callback = self.argument(0);
        let module = self.open_module(1)?;
        if let Some(opened) = self.trace.modules.last_mut() {
            opened.awaits_device_link = true;
        }
        self.machine.registers.set(self.convention.arguments[0], Some(module));
        Ok(callback.map_or(Progress::Stuck, Progress::At))
    }

    /// Whether control has just passed to another function, by a call or a tail call. A jump
    /// inside a function leaves its stack frame in place.
    fn is_entering(&self) -> bool {
        let stack = |registers: &Registers| registers.get(self.convention.stack_pointer);
        self.frames.last().is_some_and(|frame| stack(&frame.registers) == stack(&self.machine.registers))
    }

    fn put_tail_callee_on_trial(&mut self) {
        if self.is_entering()
            && let Some(frame) = self.frames.pop_if(|frame| frame.standing == Standing::Committed)
        {
            self.push_frame(frame.returns_to);
        }
    }

    /// A function that is handed a wrapper or a module is probably a helper.
    fn weigh_arguments(&mut self, function: u64) {
        match self.handed() {
            Handed::Module(runtime) => {
                // Outlined code, which several sources share, comes with a name in hand.
                if self.standing() != Some(Standing::Committed) && self.argument(3).is_none() {
                    self.unit = function;
                }
                // Where the runtime has no names, it may also be the runtime's own code.
                if self.callees.knows_by_name(runtime) {
                    self.commit();
                } else {
                    self.extend_trials();
                }
            }
            Handed::Wrapper(_) => self.extend_trials(),
            Handed::Nothing if self.wrapper_in(1).is_some() => self.extend_trials(),
            Handed::Nothing => {}
        }
    }

    fn extend_trials(&mut self) {
        let extended = self.budget.steps() + SUSPECT_STEPS;
        for frame in &mut self.frames {
            if let Standing::OnTrial { last_step } = &mut frame.standing {
                *last_step = extended.max(*last_step);
            }
        }
    }

    fn commit(&mut self) {
        for frame in &mut self.frames {
            frame.standing = Standing::Committed;
        }
    }

    fn count_result(&mut self) -> Result<(), Failure> {
        self.commit();
        self.budget.count_result();
        if self.budget.has_too_many_results() { Err(Failure::TooManyNames) } else { Ok(()) }
    }

    fn argument(&self, index: usize) -> Value {
        self.machine.argument(self.convention, index, 8)
    }

    fn wrapper_in(&self, argument: usize) -> Option<&'i Wrapper> {
        let found = self.wrappers.binary_search_by_key(&self.argument(argument)?, |wrapper| wrapper.address);
        self.wrappers.get(found.ok()?)
    }

    fn module_in(&self, argument: usize) -> Option<usize> {
        let offset = self.argument(argument)?.checked_sub(FIRST_MODULE)?;
        let index = usize::try_from(offset / MODULE_STRIDE).ok()?;
        (index < self.trace.modules.len()).then_some(index)
    }

    /// Gives the module's made-up address.
    fn open_module(&mut self, argument: usize) -> Result<u64, Failure> {
        self.count_result()?;
        let wrapper = *self.wrapper_in(argument).ok_or(Failure::NoWrapper)?;
        let mut module = HostModule::new(wrapper);
        if let Some(list) = wrapper.prelinked_list {
            module.prelinked = self.read_prelinked(list);
            self.budget.spend(module.prelinked.len() as u64);
        }
        let address = FIRST_MODULE + MODULE_STRIDE * self.trace.modules.len() as u64;
        self.trace.modules.push(module);
        Ok(address)
    }

    /// The list ends in a null pointer. Earlier constructors have filled it in.
    fn read_prelinked(&self, list: u64) -> Vec<u64> {
        let slots = (0..self.wrappers.len() as u64).map(|index| list.wrapping_add(8 * index));
        let pointers = slots.map_while(|slot| self.machine.memory.load(Some(slot), 8));
        let mut parts: Vec<u64> = pointers.take_while(|part| *part != 0).collect();
        parts.sort_unstable();
        parts
    }

    fn register(&mut self, signature: Signature) -> Result<(), Failure> {
        self.count_result()?;
        let module = self.module_in(0).ok_or(Failure::UnknownModule)?;
        let mut registration =
            calls::registration(&self.machine, self.convention, signature).ok_or(Failure::UnknownName)?;
        registration.unit = self.unit;
        self.trace.modules[module].registrations.push(registration);
        Ok(())
    }
}
