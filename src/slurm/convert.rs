//! C's strings, arrays and bitmaps as Rust's.

use std::borrow::Cow;
use std::ffi::{CStr, CString, c_char, c_void};

use quota_engine::request::Memory;
use quota_policy::limit::Family;

use super::ffi;

/// NULL is empty.
///
/// # Safety
/// `pointer` must be NULL or a string that outlives `'a`.
pub unsafe fn text<'a>(pointer: *const c_char) -> Cow<'a, str> {
    if pointer.is_null() {
        return Cow::Borrowed("");
    }
    // SAFETY: the caller vouches for it.
    unsafe { CStr::from_ptr(pointer) }.to_string_lossy()
}

pub fn c_text(text: &str) -> CString {
    CString::new(text.replace('\0', " ")).unwrap_or_default()
}

/// Calls a shim function that fills in up to `room` items and returns how many there are.
pub fn collect<T: Clone + Default, const INLINE: usize>(
    expected: usize,
    mut fill: impl FnMut(*mut T, usize) -> usize,
) -> smallvec::SmallVec<[T; INLINE]> {
    let mut items = smallvec::SmallVec::new();
    let mut count = expected.max(INLINE);
    loop {
        items.resize(count, T::default());
        count = fill(items.as_mut_ptr(), items.len());
        if count <= items.len() {
            items.truncate(count);
            return items;
        }
    }
}

pub fn memory(memory: ffi::sq_memory) -> Option<Memory> {
    match memory.kind {
        ffi::SQ_MEMORY_PER_NODE => Some(Memory::PerNode(memory.mib)),
        ffi::SQ_MEMORY_PER_CPU => Some(Memory::PerCpu(memory.mib)),
        _ => None,
    }
}

/// # Safety
/// `fill` must be one of the shim's functions for resources, called under Slurm's locks.
pub unsafe fn resources<'a>(
    fill: impl FnMut(*mut ffi::sq_resource, usize) -> usize,
) -> impl Iterator<Item = (Family, Cow<'a, str>, u64)> + Clone {
    collect::<_, 2>(0, fill).into_iter().map(|item| {
        let family = match item.family {
            ffi::SQ_GPU_TYPE => Family::Gpus,
            ffi::SQ_GRES => Family::Gres,
            _ => Family::Licenses,
        };
        // SAFETY: the caller's locks keep the name.
        (family, unsafe { text(item.name) }, item.count)
    })
}

/// The indexes that are set.
///
/// # Safety
/// `bitmap` must be NULL or one of Slurm's bitmaps.
pub unsafe fn bits(bitmap: *const c_void) -> Vec<u32> {
    // SAFETY: the caller vouches for the bitmap, and the shim writes no more than `room` indexes.
    collect::<_, 0>(0, |indexes, room| unsafe { ffi::sq_bits(bitmap, indexes, room) }).into_vec()
}
