//! Finds the first sample above the threshold in the first argument. `docs/rust.md` builds this program.

// Not inlined, so that the remark names this function.
#[inline(never)]
fn find_first_above(samples: &[i32], threshold: i32) -> Option<usize> {
    samples.iter().position(|&sample| sample > threshold)
}

fn main() {
    let argument = std::env::args().nth(1).expect("usage: search THRESHOLD");
    let threshold = argument.parse().expect("THRESHOLD must be an i32");
    let samples: Vec<i32> = (0..1000).map(|index| index * index).collect();
    println!("{:?}", find_first_above(&samples, threshold));
}
