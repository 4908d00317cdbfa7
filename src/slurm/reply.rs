//! A hook's answer to Slurm.

use std::ffi::{c_char, c_int};

use super::convert::c_text;
use super::ffi;

#[must_use]
#[derive(Default)]
pub struct Reply {
    code: c_int,
    lines: Vec<String>,
}

#[derive(Clone, Copy)]
pub enum Refuse {
    ByPolicy,
    /// `sbatch`, `srun` and `salloc` try again a second later.
    ForNow,
    InvalidArray,
    /// With the code that Slurm itself gives.
    As(c_int),
}

impl Reply {
    pub fn accept() -> Self {
        Self::default()
    }

    pub fn refuse(how: Refuse) -> Self {
        let code = match how {
            Refuse::ByPolicy => ffi::SQ_REFUSED as c_int,
            Refuse::ForNow => ffi::SQ_ASK_AGAIN as c_int,
            Refuse::InvalidArray => ffi::SQ_INVALID_ARRAY as c_int,
            Refuse::As(code) => code,
        };
        Self { code, lines: Vec::new() }
    }

    pub fn internal_error() -> Self {
        Self::refuse(Refuse::As(ffi::SQ_INTERNAL as c_int))
            .say("internal error; try again, and tell your administrator if it lasts")
    }

    /// Adds a line for the user.
    pub fn say(self, line: impl AsRef<str>) -> Self {
        self.with_raw_line(format!("quota: {}", line.as_ref()))
    }

    pub fn with_raw_line(mut self, line: String) -> Self {
        self.lines.push(line);
        self
    }

    /// For a hook that Slurm gives no way to reach the user.
    #[cfg(not(slurm_23_02))]
    pub fn log(self) -> c_int {
        for line in &self.lines {
            super::log::info(line.trim_start_matches("quota: "));
        }
        self.code
    }

    /// # Safety
    /// `slot` must be NULL, or hold NULL or a string from Slurm's allocator.
    pub unsafe fn send(self, slot: *mut *mut c_char) -> c_int {
        if !self.lines.is_empty() {
            // SAFETY: the caller vouches for the slot, and the shim copies the text.
            unsafe { ffi::sq_append_message(slot, c_text(&self.lines.join("\n")).as_ptr()) };
        }
        self.code
    }
}
