//! Seeded cases, and shrinking one that fails.

use std::ops::Range;

/// The seeds to try. For a long run, `LANEFOLD_EFFORT` multiplies their number, and `LANEFOLD_SEED` is the first.
pub fn seeds(count: u64) -> Range<u64> {
    let read_variable = |name, default| std::env::var(name).map_or(default, |text| text.parse().unwrap());
    let first = read_variable("LANEFOLD_SEED", 0);
    first..first + count * read_variable("LANEFOLD_EFFORT", 1)
}

/// Checks the program that `render` builds from `parts`. On failure, removes each part that the failure does not need,
/// and panics with the path of a file that contains the reduced program.
#[track_caller]
pub fn check_and_shrink<P: Clone>(
    file: &str,
    mut parts: Vec<P>,
    render: impl Fn(&[P]) -> String,
    check: impl Fn(&str) -> Result<(), String>,
) {
    let Err(mut error) = check(&render(&parts)) else { return };
    let mut step = parts.len().div_ceil(2);
    while step > 0 {
        for start in (0..parts.len()).step_by(step).rev() {
            let reduced = [&parts[..start], &parts[parts.len().min(start + step)..]].concat();
            if let Err(new_error) = check(&render(&reduced)) {
                (parts, error) = (reduced, new_error);
            }
        }
        step /= 2;
    }
    let path = std::path::Path::new(env!("CARGO_TARGET_TMPDIR")).join(file);
    std::fs::write(&path, render(&parts)).unwrap();
    panic!("{error}\nThe reduced program is in {}", path.display());
}
