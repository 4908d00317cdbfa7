//! slurmctld's log. Text goes through `%s`, so a `%n` in it is text.

use super::convert::c_text;
use super::ffi;

pub fn error(line: &str) {
    write(ffi::SQ_LOG_ERROR, line);
}

pub fn info(line: &str) {
    write(ffi::SQ_LOG_INFO, line);
}

fn write(level: ffi::sq_level, text: &str) {
    for line in text.lines() {
        // SAFETY: the string outlives the call, and Slurm's log has its own lock.
        unsafe { ffi::sq_log(level, c_text(line).as_ptr()) };
    }
}
