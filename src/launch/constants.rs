//! Works out which values are constants where code calls the runtime.
//!
//! The tracer follows the one path that a constructor takes. A function that launches kernels has
//! many, so here a value counts only if every path gives the same: the machine runs from label to
//! label, and where paths meet it keeps what they agree on, until nothing changes any more.
//!
//! That takes too long for a file with megabytes of launching code. There only the straight run of
//! instructions before each call is carried out, which is where compilers put most constants.

use std::collections::{BTreeMap, BTreeSet};
use std::ops::Range;

use foldhash::{HashMap, HashSet};

use super::api::Function;
use super::entry_points::EntryPoints;
use crate::host::Image;
use crate::machine::{Convention, Decoder, Flow, Machine, STACK_TOP, Shape, Value, is_stack};

/// The made-up address to which a function returns.
const CALLER: u64 = 0x7d00_0000_0000;
/// Where the stack pointer is put when it is unknown: far from what the frame pointer reaches.
const LOOSE_STACK: u64 = STACK_TOP - (256 << 20);
/// In instructions, as for the next two.
const LONGEST_PROLOGUE: usize = 12;
const LONGEST_CONSTRUCTOR: usize = 48;
const LONGEST_COLD_RUN: usize = 64;
/// The work on a function is bounded by this many steps for each of its bytes.
const STEPS_PER_BYTE: u64 = 8;
/// Each label keeps a machine.
const MOST_LABELS: usize = 8192;
/// How far before a call decoding starts, and how long it takes to fall in step with the instructions.
const BYTES_BEFORE: u64 = 144;
const BYTES_OUT_OF_STEP: u64 = 32;

/// A call to the runtime, with the machine as the callee finds it.
pub struct Arrival<'i, 'a> {
    /// Where the calling instruction lies.
    pub site: Range<u64>,
    pub function: Function,
    pub machine: Machine<'i, 'a>,
}

pub struct Evaluator<'e, 'i, 'a, D> {
    image: &'i Image<'a>,
    pub entry_points: &'e EntryPoints,
    pub decoder: D,
    /// The function that was last looked into, and its frame pointer. Most have several calls.
    latest_frame: Option<(u64, Value)>,
}

/// The places in a function where control can come from elsewhere than the instruction before.
#[derive(Default)]
struct Labels {
    all: HashSet<u64>,
    /// Those that it comes to in ways that are not followed: through a table of jumps, from an
    /// exception, or from code that the compiler moved out of the function.
    open: Vec<u64>,
}

/// What is known so far about one function.
struct Analysis<'i, 'a> {
    function: Range<u64>,
    labels: HashSet<u64>,
    /// What holds at each label that has been reached.
    states: HashMap<u64, Machine<'i, 'a>>,
    /// The labels whose state has changed since the code after them was run.
    pending: BTreeSet<u64>,
    /// By site. A later run, which knows less, replaces an earlier one's.
    arrivals: BTreeMap<u64, Arrival<'i, 'a>>,
    steps: u64,
}

impl<'i, 'a> Analysis<'i, 'a> {
    fn reach(&mut self, label: u64, machine: &Machine<'i, 'a>) {
        let changed = match self.states.get_mut(&label) {
            Some(known) => known.join(machine),
            None => self.states.insert(label, machine.clone()).is_none(),
        };
        if changed {
            self.pending.insert(label);
        }
    }
}

impl<'e, 'i, 'a, D: Decoder> Evaluator<'e, 'i, 'a, D> {
    pub fn new(image: &'i Image<'a>, entry_points: &'e EntryPoints, decoder: D) -> Self {
        Self { image, entry_points, decoder, latest_frame: None }
    }

    pub fn convention(&self) -> &'static Convention {
        self.decoder.convention()
    }

    /// As a function finds it on entry.
    pub fn entered(&self) -> Machine<'i, 'a> {
        let mut machine = Machine::at_any_time(self.image);
        machine.enter(self.convention(), CALLER);
        machine
    }

    /// As it is anywhere in `function`: only the frame pointer is known, if the function has one.
    pub fn inside(&mut self, function: u64) -> Machine<'i, 'a> {
        let frame = match self.latest_frame {
            Some((latest, frame)) if latest == function => frame,
            _ => self.frame_of(function),
        };
        self.latest_frame = Some((function, frame));
        let mut machine = Machine::at_any_time(self.image);
        machine.registers.set(self.convention().frame_pointer, frame);
        self.loosen_stack(&mut machine);
        machine
    }

    fn frame_of(&mut self, function: u64) -> Value {
        let frame_pointer = self.convention().frame_pointer;
        let mut machine = self.entered();
        machine.memory.stop_remembering();
        let mut address = function;
        for _ in 0..LONGEST_PROLOGUE {
            match self.decoder.step(&mut machine, address) {
                Flow::Next(next) if machine.registers.get(frame_pointer).is_none() => address = next,
                _ => break,
            }
        }
        machine.registers.get(frame_pointer).filter(|frame| is_stack(*frame))
    }

    fn loosen_stack(&self, machine: &mut Machine) {
        machine.memory.clear_stack();
        machine.registers.set(self.convention().stack_pointer, Some(LOOSE_STACK));
    }

    /// Every call to the runtime in `function`; none if it takes too long to be sure.
    pub fn whole_function(&mut self, function: &Range<u64>) -> Vec<Arrival<'i, 'a>> {
        let Labels { all: labels, open } = self.labels(function);
        if labels.len() > MOST_LABELS {
            return Vec::new();
        }
        let (states, pending, arrivals) = Default::default();
        let mut analysis =
            Analysis { function: function.clone(), labels, states, pending, arrivals, steps: 0 };
        analysis.reach(function.start, &self.entered());
        if !open.is_empty() {
            let anywhere = self.inside(function.start);
            open.into_iter().for_each(|label| analysis.reach(label, &anywhere));
        }
        while let Some(label) = analysis.pending.pop_first() {
            if analysis.steps > STEPS_PER_BYTE * (function.end - function.start) {
                return Vec::new();
            }
            self.run_from(label, &mut analysis);
        }
        analysis.arrivals.into_values().collect()
    }

    fn labels(&mut self, function: &Range<u64>) -> Labels {
        let mut labels = Labels::default();
        let (mut address, mut falls_through) = (function.start, true);
        let (mut stranded, mut exits) = (Vec::new(), BTreeSet::new());
        while function.contains(&address) {
            let (shape, next) = self.decoder.shape(address);
            if let Shape::Branch(target) | Shape::Jump(target) = shape {
                if function.contains(&target) {
                    labels.all.insert(target)
                } else {
                    exits.insert(target)
                };
            }
            if shape != Shape::Padding {
                stranded.extend((!falls_through).then_some(address));
                falls_through = !matches!(shape, Shape::Jump(_) | Shape::End);
            }
            address = next;
        }
        labels.open = stranded.into_iter().filter(|start| !labels.all.contains(start)).collect();
        for exit in exits {
            self.add_ways_back(exit, function, &mut labels.open);
        }
        labels.all.extend(&labels.open);
        labels
    }

    /// Compilers move unlikely code far from its function, and it jumps back.
    fn add_ways_back(&mut self, mut address: u64, function: &Range<u64>, open: &mut Vec<u64>) {
        for _ in 0..LONGEST_COLD_RUN {
            let (shape, next) = self.decoder.shape(address);
            if let Shape::Branch(target) | Shape::Jump(target) = shape {
                open.extend(function.contains(&target).then_some(target));
            }
            if matches!(shape, Shape::Jump(_) | Shape::End) {
                break;
            }
            address = next;
        }
    }

    /// Runs up to the next label.
    fn run_from(&mut self, label: u64, analysis: &mut Analysis<'i, 'a>) {
        let mut machine = analysis.states[&label].clone();
        if machine.registers.get(self.convention().stack_pointer).is_none() {
            self.loosen_stack(&mut machine);
        }
        let mut address = label;
        loop {
            analysis.steps += 1;
            let flow = self.decoder.step(&mut machine, address);
            if let Flow::Call { target, .. } | Flow::Jump(target) = flow {
                analysis.arrivals.remove(&address);
                analysis.arrivals.extend(self.arrival(address, target, &machine).map(|one| (address, one)));
            }
            let next = match flow {
                Flow::Next(next) | Flow::Jump(Some(next)) => next,
                Flow::Call { target, returns_to } => {
                    self.pass_call(&mut machine, target, returns_to);
                    returns_to
                }
                Flow::Fork { target, next } => {
                    if analysis.function.contains(&target) {
                        analysis.reach(target, &machine);
                    }
                    next
                }
                Flow::Jump(None) | Flow::Return(_) | Flow::Stuck => return,
            };
            if !analysis.function.contains(&next) {
                return;
            }
            if next <= address || analysis.labels.contains(&next) {
                return analysis.reach(next, &machine);
            }
            address = next;
        }
    }

    /// The call whose last byte is at `site`, with what the instructions just before it make certain.
    pub fn last_stretch(&mut self, function: u64, site: u64) -> Option<Arrival<'i, 'a>> {
        let mut address = self.start_of_stretch(function, site)?;
        let mut machine = self.inside(function);
        loop {
            address = match self.decoder.step(&mut machine, address) {
                Flow::Next(next) if address < next && next <= site => next,
                Flow::Call { target, returns_to } if address < returns_to && returns_to <= site => {
                    self.pass_call(&mut machine, target, returns_to);
                    returns_to
                }
                Flow::Call { target, .. } | Flow::Jump(target) => {
                    return self.arrival(address, target, &machine);
                }
                _ => return None,
            };
        }
    }

    /// The last branch or label before `site`. `None` if no instruction ends there.
    fn start_of_stretch(&mut self, function: u64, site: u64) -> Option<u64> {
        let end = site.checked_add(1)?;
        let mut address = end.saturating_sub(BYTES_BEFORE).max(function);
        let in_step = if address == function { address } else { address.saturating_add(BYTES_OUT_OF_STEP) };
        let (mut start, mut last_label) = (address, in_step);
        loop {
            if address <= last_label || start < last_label {
                start = address;
            }
            let (shape, next) = self.decoder.shape(address);
            if next >= end || next <= address {
                return (next == end).then_some(start);
            }
            if let Shape::Branch(target) | Shape::Jump(target) = shape
                && target < end
            {
                last_label = last_label.max(target);
            }
            if !matches!(shape, Shape::Plain | Shape::Padding) {
                last_label = last_label.max(next);
            }
            address = next;
        }
    }

    fn arrival(&mut self, address: u64, target: Value, machine: &Machine<'i, 'a>) -> Option<Arrival<'i, 'a>> {
        let function = self.entry_points.at(target?)?;
        let (_, next) = self.decoder.shape(address);
        Some(Arrival { site: address..next, function, machine: machine.clone() })
    }

    /// Goes on after a call. The callee may have been given the address of anything on the stack,
    /// now or earlier, so all of that is forgotten unless the callee can be run.
    fn pass_call(&mut self, machine: &mut Machine, target: Value, returns_to: u64) {
        let convention = self.convention();
        let registers = machine.registers;
        // Unoptimized code calls a constructor for each `dim3`.
        let may_construct = machine.argument(convention, 0, 8).is_some_and(is_stack);
        if may_construct && target.is_some_and(|callee| self.runs_straight_back(machine, callee, returns_to))
        {
            return;
        }
        machine.registers = registers;
        machine.skip_function(convention);
        machine.memory.clear_stack();
    }

    fn runs_straight_back(&mut self, machine: &mut Machine, callee: u64, returns_to: u64) -> bool {
        let last = self.run_straight(machine, callee, LONGEST_CONSTRUCTOR);
        matches!(last, Flow::Return(Some(caller)) if caller == returns_to)
    }

    /// Whether the code at `address` branches before it calls or returns, as it does after a push.
    pub fn branches_soon(&mut self, address: u64) -> bool {
        const STEPS_TO_TEST_A_RESULT: usize = 16;
        let last = self.run_straight(&mut Machine::at_any_time(self.image), address, STEPS_TO_TEST_A_RESULT);
        matches!(last, Flow::Fork { .. })
    }

    /// Runs up to the first call, return or undecided branch, or a jump to the runtime.
    pub fn run_straight(&mut self, machine: &mut Machine, mut address: u64, steps: usize) -> Flow {
        for _ in 0..steps {
            match self.decoder.step(machine, address) {
                Flow::Next(next) => address = next,
                Flow::Jump(Some(target)) if self.entry_points.at(target).is_none() => address = target,
                last => return last,
            }
        }
        Flow::Stuck
    }

    /// The runtime's function to which `start` only passes its arguments on. The C++ overloads in
    /// the runtimes' headers do, and stay functions of their own in unoptimized code.
    pub fn forwarded_by(&mut self, start: u64) -> Option<Function> {
        const MOST_ARGUMENTS: usize = 8;
        let convention = self.convention();
        // Each is unlike the others, and the same whether it is copied as 32 bits or as 64.
        let marker = |index: usize| Some(0x7c00_0000 + index as u64);
        let mut machine = self.entered();
        (0..MOST_ARGUMENTS).for_each(|index| machine.set_argument(convention, index, marker(index)));
        let last = self.run_straight(&mut machine, start, LONGEST_CONSTRUCTOR);
        let (Flow::Call { target, .. } | Flow::Jump(target)) = last else { return None };
        let function = self.entry_points.at(target?)?;
        let is_passed_on = |index| machine.argument(convention, index, 4) == marker(index);
        (0..function.arguments_read()?).all(is_passed_on).then_some(function)
    }
}
