//! The planner's settings, from the command line and the target.

use lanefold_ir::{Diagnostic, ElementCount, Result};
use lanefold_lang::{Environment, Library, RuleValue};
use strum::{EnumString, IntoStaticStr};

use crate::stage::PlanStage;

/// How the iterations that do not fill a vector are executed.
#[derive(Clone, Copy, PartialEq, Eq, Debug, EnumString, IntoStaticStr)]
#[strum(serialize_all = "snake_case")]
pub enum TailStyle {
    Scalar,
    Epilogue,
    Mask,
    LaneMask,
    LaneMaskControl,
    Evl,
}

impl TailStyle {
    /// Whether the vector loop itself runs them.
    pub fn is_folded(self) -> bool {
        !matches!(self, TailStyle::Scalar | TailStyle::Epilogue)
    }
}

pub struct Settings {
    pub width: Option<ElementCount>,
    pub interleave: Option<u32>,
    pub tail: Option<TailStyle>,
    pub only_forced: bool,
    pub stop_after: Option<PlanStage>,
    pub if_conversion: bool,
    /// The limit for any loop, then that for a forced one.
    pub alias_check_limits: [u32; 2],
    pub assumption_limits: [u32; 2],
    pub register_bits: u32,
    pub allows_vectors: bool,
    pub max_legal_vector_bits: u32,
    pub max_interleave: u32,
    pub masked_lanes: u32,
    pub is_scalable: bool,
    pub typical_vscale: u32,
    pub preferred_tail: TailStyle,
    pub folded_tail: TailStyle,
    pub has_ieee_vectors: bool,
    pub has_dot_products: bool,
    /// Whether a load may read past an early exit, up to the end of its page.
    pub has_first_fault_loads: bool,
    pub aligns_nontemporal: bool,
    pub branch_miss_cost: u32,
    pub is_from_rustc: bool,
}

impl Settings {
    pub fn new(library: &Library, environment: &Environment) -> Result<Settings> {
        let get =
            |name: &str| environment.setting(library, name).ok_or_else(|| format!("the setting `{name}` is missing"));
        let get_integer = |name: &str| {
            get(name)?.to_integer::<u32>().map_err(|message| format!("in the setting `{name}`: {message}"))
        };
        let get_boolean = |name: &str| get(name)?.to_bool();
        let get_tail_style = |name: &str| {
            get(name).map(|word| if let RuleValue::Symbol(word) = word { word.as_str().parse().ok() } else { None })
        };
        let read = || {
            let (min, scalable) = (get_integer("vector_width")?, get_boolean("scalable_width")?);
            Ok::<_, String>(Settings {
                width: (min > 0).then_some(ElementCount { min, scalable }),
                interleave: Some(get_integer("interleave_count")?).filter(|&count| count > 0),
                tail: get_tail_style("tail_style")?,
                stop_after: if let RuleValue::Symbol(stage) = get("stop_after")? {
                    stage.as_str().parse().ok()
                } else {
                    None
                },
                only_forced: get_boolean("only_forced")?,
                if_conversion: get_boolean("if_conversion")?,
                alias_check_limits: [get_integer("alias_check_limit")?, get_integer("forced_alias_check_limit")?],
                assumption_limits: [get_integer("assumption_limit")?, get_integer("forced_assumption_limit")?],
                allows_vectors: get_boolean("allow_vectors")?,
                max_legal_vector_bits: get_integer("max_legal_vector_bits")?,
                register_bits: get_integer("register_bits")?,
                max_interleave: get_integer("max_interleave")?.max(1),
                masked_lanes: get_integer("masked_lanes")?.max(1),
                is_scalable: get_boolean("scalable_vectors")?,
                typical_vscale: get_integer("typical_vscale")?.max(1),
                preferred_tail: get_tail_style("preferred_tail")?.unwrap_or(TailStyle::Scalar),
                folded_tail: get_tail_style("folded_tail")?.unwrap_or(TailStyle::Mask),
                has_ieee_vectors: get_boolean("ieee_vectors")?,
                has_dot_products: get_boolean("dot_products")?,
                has_first_fault_loads: get_integer("page_size")? > 0 && get_boolean("scratch_slots")?,
                aligns_nontemporal: get_boolean("aligned_nontemporal")?,
                is_from_rustc: get_boolean("from_rustc")?,
                branch_miss_cost: get_integer("branch_miss_cost")?,
            })
        };
        read().map_err(Diagnostic::new)
    }
}
