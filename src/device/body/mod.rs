//! Tells a kernel that does work from one whose body an `#if` has left out.
//!
//! Size cannot tell: a kernel that stores one value is shorter than a failed assertion. So the
//! paths through a kernel are walked, without any values. Each instruction set only has to say
//! which of a few [`Action`]s an instruction is. Arithmetic is no work, since nobody sees its
//! result until it is stored; touching memory that other threads can see is.
//!
//! ```text
//!     S2R R0, SR_TID.X     Nothing
//! @P0 EXIT                 Exit, if P0: one path ends here
//!     STL [R1], R0         Nothing: the stack is the thread's own
//!     CALL vprintf         Print
//!     EXIT                 Exit: no path did work and one printed, so the body is `Prints`
//! ```
//!
//! Whatever is not understood makes the body `Unknown`, which no rule draws a conclusion from.

pub mod amd;
mod amd_encoding;
pub mod ptx;
pub mod sass;

use foldhash::{HashMap, HashSet};

use crate::model::Body;

/// Where an instruction lies, in whatever terms its instruction set likes. Later ones are greater.
pub type Place = u64;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Action {
    Nothing,
    Work,
    /// It goes on to the next instruction, but may or may not be work.
    Opaque,
    Print,
    Jump(Place),
    Call(Place),
    Return,
    Exit,
    Trap,
    FailAssertion,
    /// It goes to a place that an earlier instruction has named as a conditional `Jump`.
    Rejoin,
}

impl Action {
    /// For a call to a function that the driver supplies, or a later link.
    fn of_external(name: &[u8]) -> Self {
        match name {
            b"vprintf" => Self::Print,
            b"__assertfail" => Self::FailAssertion,
            _ => Self::Opaque,
        }
    }
}

pub struct Instruction {
    pub action: Action,
    pub is_conditional: bool,
    pub next: Place,
}

pub trait InstructionSet {
    /// The most instructions that are looked at for one kernel and its callees.
    const MOST_STEPS: usize;

    /// `None` if it is not known where the instruction leads. The instructions on a path are asked
    /// for in order, so what one puts in a register can be remembered for the next.
    fn decode(&mut self, place: Place) -> Option<Instruction>;
}

/// What happens on at least one path through a function.
#[derive(Clone, Copy, Default)]
struct Paths {
    works: bool,
    is_opaque: bool,
    prints: bool,
    returns: bool,
    exits: bool,
    traps: bool,
    fails_assertion: bool,
    /// The walk could not follow it to its end.
    is_lost: bool,
}

impl Paths {
    const LOST: Self = Self {
        works: false,
        is_opaque: false,
        prints: false,
        returns: false,
        exits: false,
        traps: false,
        fails_assertion: false,
        is_lost: true,
    };

    fn may_end_well(self) -> bool {
        self.returns || self.exits || self.is_lost
    }

    fn add_callee(&mut self, callee: Self) {
        self.works |= callee.works;
        self.is_opaque |= callee.is_opaque;
        self.prints |= callee.prints;
        self.exits |= callee.exits;
        self.traps |= callee.traps;
        self.fails_assertion |= callee.fails_assertion;
        self.is_lost |= callee.is_lost;
    }

    fn body(self) -> Body {
        if !self.may_end_well() && self.fails_assertion {
            Body::FailsAssertion
        } else if !self.may_end_well() && self.traps {
            Body::Traps
        } else if self.works {
            Body::Works
        } else if self.is_opaque || self.is_lost {
            Body::Unknown
        } else if self.prints {
            Body::Prints
        } else if self.traps || self.fails_assertion {
            // Its work may be to check its arguments.
            Body::Unknown
        } else {
            Body::Returns
        }
    }
}

const DEEPEST_CALL: usize = 8;

/// Walks the kernels of one code object.
pub struct Walker<I> {
    pub instructions: I,
    /// The functions that have been called. Many stubs share one that reports and traps.
    callees: HashMap<Place, Paths>,
    /// Keeps the time in step with the object's size, however its symbols overlap.
    steps_left: usize,
}

impl<I: InstructionSet> Walker<I> {
    pub fn new(instructions: I, object_size: usize) -> Self {
        Self { instructions, callees: HashMap::default(), steps_left: object_size }
    }

    pub fn body(&mut self, kernel: Place) -> Body {
        self.walk(kernel, 0).body()
    }

    fn callee(&mut self, start: Place, depth: usize) -> Paths {
        if let Some(known) = self.callees.get(&start) {
            return *known;
        }
        let paths = if depth > DEEPEST_CALL { Paths::LOST } else { self.walk(start, depth) };
        self.callees.insert(start, paths);
        paths
    }

    fn walk(&mut self, start: Place, depth: usize) -> Paths {
        let mut paths = Paths::default();
        let (mut pending, mut jumps) = (Vec::new(), HashSet::default());
        let mut straight_on = Some(start);
        let last_step = self.steps_left.saturating_sub(I::MOST_STEPS);
        while let Some(place) = straight_on.take().or_else(|| pending.pop()) {
            if paths.works && paths.may_end_well() {
                break;
            }
            if self.steps_left <= last_step {
                paths.is_lost = true;
                break;
            }
            self.steps_left -= 1;
            let Some(Instruction { action, is_conditional, next }) = self.instructions.decode(place) else {
                paths.is_lost = true;
                continue;
            };
            if action == Action::Nothing {
                straight_on = Some(next);
                continue;
            }
            // Paths that meet go on together up to the next jump, and there all but the first end.
            if matches!(action, Action::Jump(_)) && !jumps.insert(place) {
                continue;
            }
            let mut goes_on = matches!(action, Action::Work | Action::Opaque | Action::Print);
            match action {
                Action::Nothing | Action::Rejoin => {}
                Action::Work => paths.works = true,
                Action::Opaque => paths.is_opaque = true,
                Action::Print => paths.prints = true,
                Action::Return => paths.returns = true,
                Action::Exit => paths.exits = true,
                Action::Trap => paths.traps = true,
                Action::FailAssertion => paths.fails_assertion = true,
                // A loop may be there to pass time.
                Action::Jump(target) => paths.is_opaque |= target <= place,
                Action::Call(target) => {
                    let callee = self.callee(target, depth + 1);
                    paths.add_callee(callee);
                    goes_on = callee.returns;
                }
            }
            if goes_on || is_conditional {
                pending.push(next);
            }
            // It is taken first: a real kernel's first branch tends to lead straight to its end.
            if let Action::Jump(target) = action {
                pending.push(target);
            }
        }
        paths
    }
}

/// `count` bits of `word`, from bit `first` up.
#[inline]
fn bits(word: impl Into<u128>, first: u32, count: u32) -> u64 {
    (word.into() >> first) as u64 & crate::bytes::low_bits(count)
}

#[cfg(test)]
mod tests {
    use super::Action::*;
    use super::*;

    struct Listing<'l>(&'l [(Action, bool)]);

    impl InstructionSet for Listing<'_> {
        const MOST_STEPS: usize = 100;

        fn decode(&mut self, place: Place) -> Option<Instruction> {
            let (action, is_conditional) = *self.0.get(place as usize)?;
            Some(Instruction { action, is_conditional, next: place + 1 })
        }
    }

    const ALWAYS: bool = false;
    const MAYBE: bool = true;

    #[test]
    fn every_path_counts() {
        let listings: [(&[(Action, bool)], Body); 12] = [
            (&[(Nothing, ALWAYS), (Exit, ALWAYS), (Work, ALWAYS)], Body::Returns),
            (&[(Exit, MAYBE), (Print, ALWAYS), (Exit, ALWAYS)], Body::Prints),
            (&[(Exit, MAYBE), (Work, ALWAYS), (Exit, ALWAYS)], Body::Works),
            (&[(Work, ALWAYS), (Trap, ALWAYS), (Exit, ALWAYS)], Body::Traps),
            (&[(Trap, MAYBE), (Work, ALWAYS), (Exit, ALWAYS)], Body::Works),
            (&[(Call(2), ALWAYS), (Exit, ALWAYS), (FailAssertion, ALWAYS)], Body::FailsAssertion),
            (&[(Call(3), ALWAYS), (Work, ALWAYS), (Exit, ALWAYS), (Return, ALWAYS)], Body::Works),
            (&[(Jump(0), MAYBE), (Exit, ALWAYS)], Body::Unknown),
            (&[(Call(0), ALWAYS), (Trap, ALWAYS)], Body::Unknown),
            (&[(Jump(9), MAYBE), (Trap, ALWAYS)], Body::Unknown),
            (&[(Exit, MAYBE), (FailAssertion, ALWAYS)], Body::Unknown),
            (&[(Opaque, ALWAYS), (Exit, ALWAYS)], Body::Unknown),
        ];
        for (listing, expected) in listings {
            assert_eq!(Walker::new(Listing(listing), 1000).body(0), expected, "{listing:?}");
        }
    }
}
