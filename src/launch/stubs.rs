//! Finds the kernel that a pushed configuration is for.
//!
//! `scale<<<grid, block>>>(data)` compiles to two parts, of which the second may be inlined:
//!
//! ```text
//! if (__cudaPushCallConfiguration(grid, block, 0, 0) == 0) stub(data);
//!
//! stub:  once: __cudaGetKernel(&kernel, handle);          since CUDA 13
//!        __cudaPopCallConfiguration(&grid, &block, …);
//!        cudaLaunchKernel(handle or kernel, grid, block, …);
//! ```
//!
//! Only the evaluation of the arguments lies between the push and the stub, so every path leads to
//! the same kernel, and one path is enough. It ends where the next launch begins.

use foldhash::{HashMap, HashSet};

use super::api::Function;
use super::constants::Evaluator;
use crate::host::Image;
use crate::machine::{Decoder, Flow, Machine, Registers, Value, is_stack, peek};
use crate::model::{Kind, Runtime};
use crate::register::HostModule;

/// In instructions, as for the next.
const LONGEST_PATH: usize = 400;
const LONGEST_DETOUR: usize = 24;
const MOST_BRANCHES: usize = 48;
/// Unoptimized, a kernel's function calls a template's launcher, which calls the stub.
const DEEPEST_STUB: usize = 3;
/// How many of the branches before the pop may be the one that leads to `__cudaGetKernel`.
const DETOURS: usize = 3;

/// The registered kernels.
#[derive(Default)]
pub struct Kernels {
    handles: HashSet<u64>,
    /// Their handles, by the function that launches each.
    by_stub: HashMap<u64, u64>,
}

impl Kernels {
    pub fn of(image: &Image, modules: &[HostModule]) -> Self {
        let mut kernels = Self::default();
        for module in modules {
            for kernel in module.registrations.iter().filter(|one| one.kind == Kind::Kernel) {
                kernels.handles.insert(kernel.handle);
                // For clang's HIP the handle is a pointer to the stub. Otherwise it is the stub.
                let is_pointer = match module.wrapper.runtime {
                    Runtime::Hip => !image.is_code(kernel.handle),
                    Runtime::Cuda | Runtime::OpenMp => false,
                };
                let stub = if is_pointer { image.pointer(kernel.handle) } else { Some(kernel.handle) };
                kernels.by_stub.extend(stub.map(|stub| (stub, kernel.handle)));
            }
        }
        kernels
    }

    pub fn contains(&self, handle: u64) -> bool {
        self.handles.contains(&handle)
    }

    pub fn stubs(&self) -> impl Iterator<Item = u64> {
        self.by_stub.keys().copied()
    }
}

/// A branch that the path did not take.
struct Detour {
    branch: u64,
    target: u64,
    registers: Registers,
}

/// What a call on the path means.
enum Encounter {
    Kernel(u64),
    Pop,
    /// Another launch, or something that may be one.
    End,
    Unrelated,
}

pub struct StubFinder<'k> {
    kernels: &'k Kernels,
    /// The kernel that each function that was looked into is a stub of, if any.
    callees: HashMap<u64, Value>,
}

impl<'k> StubFinder<'k> {
    pub fn new(kernels: &'k Kernels) -> Self {
        Self { kernels, callees: HashMap::default() }
    }

    /// `machine` has just entered the push, which returns to `next`.
    pub fn kernel_after_push<D: Decoder>(
        &mut self,
        evaluator: &mut Evaluator<D>,
        mut machine: Machine,
        next: u64,
    ) -> Value {
        const SUCCESS: u64 = 0;
        let convention = evaluator.convention();
        machine.skip_function(convention);
        machine.registers.set(convention.result, Some(SUCCESS));
        self.follow(evaluator, machine, next, 0)
    }

    fn follow<D: Decoder>(
        &mut self,
        evaluator: &mut Evaluator<D>,
        mut machine: Machine,
        mut address: u64,
        depth: usize,
    ) -> Value {
        let convention = evaluator.convention();
        let mut detours: Vec<Detour> = Vec::new();
        // The stores here are of the kernel's arguments, and would take much of the time.
        machine.memory.stop_remembering();
        for _ in 0..LONGEST_PATH {
            address = match evaluator.decoder.step(&mut machine, address) {
                Flow::Next(next) => next,
                // Meeting a branch again means a loop, and the other way leads out of it.
                Flow::Fork { target, .. } if detours.iter().any(|detour| detour.branch == address) => target,
                Flow::Fork { .. } if detours.len() == MOST_BRANCHES => return None,
                Flow::Fork { target, next } => {
                    detours.push(Detour { branch: address, target, registers: machine.registers });
                    next
                }
                Flow::Jump(Some(target)) => match self.kernels.by_stub.get(&target) {
                    Some(handle) => return Some(*handle),
                    None => target,
                },
                Flow::Call { target, returns_to } => {
                    let encounter = match target {
                        Some(target) => self.encounter(evaluator, &machine, target, depth),
                        // It may be a push. If its result is not tested it is not, and may copy a lambda.
                        None if evaluator.branches_soon(returns_to) => Encounter::End,
                        None => Encounter::Unrelated,
                    };
                    machine.skip_function(convention);
                    match encounter {
                        Encounter::Kernel(handle) => return Some(handle),
                        Encounter::Pop => {
                            return self.launched_after_pop(evaluator, machine, returns_to, &detours);
                        }
                        Encounter::End => return None,
                        Encounter::Unrelated => returns_to,
                    }
                }
                Flow::Jump(None) | Flow::Return(_) | Flow::Stuck => {
                    return None;
                }
            };
        }
        None
    }

    fn encounter<D: Decoder>(
        &mut self,
        evaluator: &mut Evaluator<D>,
        machine: &Machine,
        target: u64,
        depth: usize,
    ) -> Encounter {
        let argument = |index| machine.argument(evaluator.convention(), index, 8);
        match evaluator.entry_points.at(target) {
            Some(Function::Pop) => Encounter::Pop,
            Some(Function::Internal) if argument(0).is_some_and(is_stack) => Encounter::Pop,
            Some(Function::GetKernel | Function::Internal) => {
                self.registered(argument(1)).map_or(Encounter::End, Encounter::Kernel)
            }
            Some(Function::Push | Function::Launch(_) | Function::LaunchConfigured(_)) => Encounter::End,
            Some(_) => Encounter::Unrelated,
            None => self.kernel_of(evaluator, target, depth).map_or(Encounter::Unrelated, Encounter::Kernel),
        }
    }

    fn kernel_of<D: Decoder>(&mut self, evaluator: &mut Evaluator<D>, callee: u64, depth: usize) -> Value {
        if let Some(handle) = self.kernels.by_stub.get(&callee) {
            return Some(*handle);
        }
        if depth == DEEPEST_STUB {
            return None;
        }
        if let Some(known) = self.callees.get(&callee) {
            return *known;
        }
        let body = peek::behind_thunks(&mut evaluator.decoder, callee);
        let handle = match self.kernels.by_stub.get(&body) {
            Some(handle) => Some(*handle),
            None => self.follow(evaluator, evaluator.entered(), body, depth + 1),
        };
        self.callees.insert(callee, handle);
        handle
    }

    fn launched_after_pop<D: Decoder>(
        &self,
        evaluator: &mut Evaluator<D>,
        mut machine: Machine,
        next: u64,
        detours: &[Detour],
    ) -> Value {
        let convention = evaluator.convention();
        machine.registers.set(convention.result, Some(0));
        let last = evaluator.run_straight(&mut machine, next, LONGEST_PATH);
        if matches!(last, Flow::Call { .. } | Flow::Jump(_))
            && let Some(handle) = self.registered(machine.argument(convention, 0, 8))
        {
            return Some(handle);
        }
        detours.iter().rev().take(DETOURS).find_map(|detour| {
            machine.registers = detour.registers;
            self.first_launch_detour(evaluator, &mut machine, detour.target)
        })
    }

    /// The code that runs once may take a lock before it calls `__cudaGetKernel`.
    fn first_launch_detour<D: Decoder>(
        &self,
        evaluator: &mut Evaluator<D>,
        machine: &mut Machine,
        mut address: u64,
    ) -> Value {
        let convention = evaluator.convention();
        for _ in 0..DETOURS {
            address = match evaluator.run_straight(machine, address, LONGEST_DETOUR) {
                Flow::Fork { next, .. } => next,
                Flow::Call { target, returns_to } => match evaluator.entry_points.at(target?) {
                    Some(Function::GetKernel | Function::Internal) => {
                        return self.registered(machine.argument(convention, 1, 8));
                    }
                    Some(_) => return None,
                    None => {
                        machine.skip_function(convention);
                        returns_to
                    }
                },
                _ => return None,
            };
        }
        None
    }

    fn registered(&self, handle: Value) -> Value {
        handle.filter(|handle| self.kernels.contains(*handle))
    }
}
