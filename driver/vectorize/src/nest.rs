//! Chooses the loop of a nest to vectorize, where no hint does.

use hashbrown::HashMap;
use lanefold_ir::{LoopInfo, Result};

/// The maximum number of loop levels inside an outer loop that is considered.
const MAX_HEIGHT: usize = 3;
/// The factor by which an outer loop must beat its inner loops, since their trip counts are only assumed.
const MIN_ADVANTAGE: f64 = 1.5;

#[derive(Clone, Copy)]
pub enum LoopEstimate {
    /// Hints or attributes decide what happens to the loop, so no loop around it is selected.
    Excluded,
    /// The estimated speedup; 1 if the loop stays scalar.
    Speedup(f64),
}

/// The loops inside `id`; `None` if they are nested more than `MAX_HEIGHT` deep.
fn collect_descendants(loops: &LoopInfo, id: usize) -> Option<Vec<usize>> {
    let (mut descendants, mut level) = (Vec::new(), loops.all[id].children.clone());
    for _ in 0..MAX_HEIGHT {
        descendants.extend(&level);
        level = level.iter().flat_map(|&child| &loops.all[child].children).copied().collect();
    }
    level.is_empty().then_some(descendants)
}

/// Those of `outer_loops` that gain more than any loop inside them. They are disjoint, and in ascending order as the input is.
pub fn select_outer_loops(
    loops: &LoopInfo,
    outer_loops: &[usize],
    mut estimate_speedup: impl FnMut(usize) -> Result<LoopEstimate>,
) -> Result<Vec<usize>> {
    // A loop inside a selected one maps to `Excluded`.
    let (mut estimates, mut selected) = (HashMap::new(), Vec::new());
    'candidates: for &id in outer_loops.iter().rev() {
        let Some(descendants) = collect_descendants(loops, id) else { continue };
        let mut get_estimate = |id: usize| -> Result<LoopEstimate> {
            let estimate = estimates.get(&id).copied().map_or_else(|| estimate_speedup(id), Ok)?;
            estimates.insert(id, estimate);
            Ok(estimate)
        };
        let LoopEstimate::Speedup(speedup @ MIN_ADVANTAGE..) = get_estimate(id)? else { continue };
        for &inner in &descendants {
            if !matches!(get_estimate(inner)?, LoopEstimate::Speedup(inner_speedup) if inner_speedup * MIN_ADVANTAGE <= speedup)
            {
                continue 'candidates;
            }
        }
        estimates.extend(descendants.into_iter().map(|inner| (inner, LoopEstimate::Excluded)));
        selected.push(id);
    }
    selected.reverse();
    Ok(selected)
}
