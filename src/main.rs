//! The program.

use std::alloc::{GlobalAlloc, Layout, System};
use std::io::Write;

/// The system's allocator, but a refusal ends the program with exit code 2 in place of an abort.
struct ExitsWhenRefused;

#[global_allocator]
static ALLOCATOR: ExitsWhenRefused = ExitsWhenRefused;

fn granted(memory: *mut u8) -> *mut u8 {
    if memory.is_null() {
        // Standard error has no buffer, so this takes no memory.
        let _ = std::io::stderr().write_all(b"error: there is not enough memory to check the input\n");
        std::process::exit(2);
    }
    memory
}

// SAFETY: each method passes its arguments to the system's allocator, and gives back its answer.
unsafe impl GlobalAlloc for ExitsWhenRefused {
    unsafe fn alloc(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc(layout) })
    }

    unsafe fn alloc_zeroed(&self, layout: Layout) -> *mut u8 {
        granted(unsafe { System.alloc_zeroed(layout) })
    }

    unsafe fn realloc(&self, memory: *mut u8, layout: Layout, size: usize) -> *mut u8 {
        granted(unsafe { System.realloc(memory, layout, size) })
    }

    unsafe fn dealloc(&self, memory: *mut u8, layout: Layout) {
        unsafe { System.dealloc(memory, layout) }
    }
}

fn main() -> std::process::ExitCode {
    fatlint::cli::main()
}
