//! How long the tracer may run. Steps are earned by results, so its time grows with what a file
//! registers, and a constructor that loops runs out of them.

const FIRST_STEPS: u64 = 2_000_000;
const STEPS_PER_INITIALIZER: u64 = 128;
const STEPS_PER_RESULT: u64 = 128;
const MOST_RESULTS: usize = 2_000_000;
/// A registration takes at least a name, and a few instructions or a table entry.
const FEWEST_BYTES_PER_RESULT: usize = 16;

/// A result is a module or a name that was registered.
pub struct Budget {
    steps: u64,
    allowed_steps: u64,
    results: usize,
    allowed_results: usize,
}

impl Budget {
    pub fn for_file(size: usize) -> Self {
        let allowed_results = (size / FEWEST_BYTES_PER_RESULT).min(MOST_RESULTS);
        Self { steps: 0, allowed_steps: FIRST_STEPS, results: 0, allowed_results }
    }

    /// The steps taken so far, which serve as the tracer's clock.
    pub fn steps(&self) -> u64 {
        self.steps
    }

    pub fn results(&self) -> usize {
        self.results
    }

    pub fn spend(&mut self, steps: u64) {
        self.steps += steps;
    }

    pub fn count_initializer(&mut self) {
        self.allowed_steps += STEPS_PER_INITIALIZER;
    }

    pub fn count_result(&mut self) {
        self.results += 1;
        self.allowed_steps += STEPS_PER_RESULT;
    }

    pub fn is_out_of_steps(&self) -> bool {
        self.steps > self.allowed_steps
    }

    pub fn has_too_many_results(&self) -> bool {
        self.results > self.allowed_results
    }
}
