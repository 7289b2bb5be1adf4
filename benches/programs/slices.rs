//! The Rust kernels of `cargo bench --bench run`. On random data, about one element in 4,096 ends a search.

use std::slice::{from_raw_parts, from_raw_parts_mut};

/// Defines a function with the signature that `timer.c` calls, which passes its buffers to `$body` as slices.
macro_rules! kernel {
    ($name:ident, $element:ty, |$out:pat_param, $a:pat_param, $b:pat_param| $body:expr) => {
        #[unsafe(no_mangle)]
        unsafe extern "C" fn $name(out: *mut $element, a: *const $element, b: *const $element, count: usize) {
            // Not inlined, so that the slices have independent lengths and bounds checks remain.
            #[inline(never)]
            fn run_body($out: &mut [$element], $a: &[$element], $b: &[$element]) {
                $body
            }
            // SAFETY: the timer passes three disjoint, aligned buffers of at least `count` elements.
            unsafe { run_body(from_raw_parts_mut(out, count), from_raw_parts(a, count), from_raw_parts(b, count)) }
        }
    };
}

kernel!(slice_sum, u32, |out, a, _| out[0] = a.iter().fold(0_u32, |sum, &x| sum.wrapping_add(x)));
kernel!(slice_zip, f32, |out, a, b| out.iter_mut().zip(a).zip(b).for_each(|((out, x), y)| *out = 3.0 * x + y));
kernel!(slice_position, i16, |out, a, b| out[0] = a.iter().position(|&x| x == b[0]).map_or(-1, |i| i as i16));
kernel!(slice_rposition, i32, |out, a, _| out[0] = a.iter().rposition(|&x| x >= 0x5F5F_0000).map_or(-1, |i| i as i32));
kernel!(slice_any, i32, |out, a, _| out[0] = a.iter().any(|&x| x >= 0x5F5F_0000).into());
kernel!(slice_all, i16, |out, a, b| out[0] = a.iter().zip(b).all(|(x, y)| x != y).into());
kernel!(slice_count, i16, |out, a, _| out[0] = a.iter().filter(|&&x| x > 0).count() as i16);
kernel!(slice_max, i32, |out, a, _| out[0] = a.iter().copied().max().unwrap_or(0));
kernel!(slice_index, i32, |out, a, b| (0..out.len()).for_each(|i| out[i] = a[i] ^ b[i]));
