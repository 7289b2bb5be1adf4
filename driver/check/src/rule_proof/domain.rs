//! The values of each dimension of an instance space, and the order in which their combinations are proved.

use lanefold_ir::{Attr, AttrDef, AttrKind, ElementCount, Flags, FloatKind, Symbol, Type, TypeClasses};
use lanefold_lang::{Aspects, Coordinate, Dimension, InstanceSpace};

pub const MAX_LANES: u32 = 16;
/// The number of seeds for a pattern whose instances are sampled.
const SAMPLE_COUNT: u32 = 512;
/// The weight of each tier of values: the smallest, the common, and all others. Lighter combinations come first.
const TIER_WEIGHTS: [u32; 3] = [0, 1, 3];
/// The types of which one stands for every integer width: the first that no index has.
const PROBE_WIDTHS: [u32; 5] = [7, 6, 5, 3, 2];

type Tiers = [Vec<Coordinate>; 3];

/// Splits `values` into the `smallest`, the `common` and the others.
fn split_into_tiers<T: PartialEq + Copy>(
    values: impl IntoIterator<Item = T>,
    smallest: &[T],
    common: &[T],
) -> [Vec<T>; 3] {
    let values: Vec<T> = values.into_iter().collect();
    let select = |tier: &[T]| tier.iter().copied().filter(|value| values.contains(value)).collect();
    let others = values.iter().copied().filter(|value| !smallest.contains(value) && !common.contains(value));
    [select(smallest), select(common), others.collect()]
}

fn list_element_types(classes: TypeClasses, is_index: bool, aspects: Aspects) -> [Vec<Type>; 3] {
    let [f16, f32, f64, bf16] = [FloatKind::F16, FloatKind::F32, FloatKind::F64, FloatKind::BF16].map(Type::float);
    let is_probed = !is_index && !aspects.contains(Aspects::WIDTH);
    let widths = (1..=64).chain([128]).filter(|&width| !is_probed || width == PROBE_WIDTHS[0]);
    let types =
        widths.map(Type::int).chain([f16, f32, f64, bf16, Type::ptr(0), Type::ptr(1)]).filter(|ty| ty.is(classes));
    let types = types.chain(
        (classes.contains(TypeClasses::INDEX) && !classes.contains(TypeClasses::OTHER))
            .then(|| Type::new(&lanefold_ir::TypeKind::Index)),
    );
    let [i1, i4, i8, i16, i32, i64] = [1, 4, 8, 16, 32, 64].map(Type::int);
    if classes == TypeClasses::OTHER {
        let create_record = |lanes, element| Type::record(&[Type::vector(ElementCount::fixed(lanes), element), i32]);
        return [
            vec![create_record(2, i8)],
            [i1, i32, f32].map(|element| create_record(4, element)).into(),
            Vec::new(),
        ];
    }
    match is_index {
        true => split_into_tiers(types, &[i32], &[i8, i64]),
        false if is_probed => split_into_tiers(types, &[Type::int(PROBE_WIDTHS[0]), f16, Type::ptr(0)], &[]),
        false => split_into_tiers(types, &[i8, i4, f16, Type::ptr(0)], &[i1, i16, i32, i64, f32, f64]),
    }
}

fn list_lane_counts(may_be_scalar: bool, aspects: Aspects) -> [Vec<Option<ElementCount>>; 3] {
    let (fixed, scalable) = (|min| Some(ElementCount::fixed(min)), |min| Some(ElementCount { min, scalable: true }));
    let scalar = may_be_scalar.then_some(None).into_iter();
    if !aspects.contains(Aspects::LANES) {
        return [scalar.chain([fixed(1)]).collect(), Vec::new(), Vec::new()];
    }
    let counts = scalar.chain((1..=MAX_LANES).map(fixed)).chain([1, 2, 4, 8, 16].map(scalable));
    split_into_tiers(counts, &[None, fixed(2)], &[fixed(1), fixed(3), fixed(4), scalable(1), scalable(2)])
}

fn list_flag_subsets(allowed: Flags, aspects: Aspects) -> [Vec<Flags>; 3] {
    let modelled = allowed - (Flags::RELAXING - Flags::NSZ);
    let list_subsets = |flags: Flags| {
        let single_flags =
            (0..u32::BITS).map(|bit| Flags::from_bits_truncate(1 << bit) & flags).filter(|flag| !flag.is_empty());
        single_flags.fold(vec![Flags::empty()], |subsets, flag| {
            subsets.iter().flat_map(|&subset| [subset, subset | flag]).collect()
        })
    };
    let (common, all) =
        (list_subsets(modelled), list_subsets(if aspects.contains(Aspects::FLAGS) { allowed } else { modelled }));
    split_into_tiers(all, &common[..1], &common[1..])
}

fn list_attributes(def: &AttrDef) -> [Vec<Attr>; 3] {
    let to_attrs = |tiers: [Vec<i64>; 3]| tiers.map(|values| values.into_iter().map(Attr::Int).collect());
    match def.kind {
        AttrKind::Int if def.name == "classes" => to_attrs(split_into_tiers(0..1024, &[3], &[0, 96, 516, 1023])),
        AttrKind::Int => {
            to_attrs(split_into_tiers(-i64::from(MAX_LANES)..=MAX_LANES.into(), &[0, 1, -1], &[2, -2, 3, 4]))
        }
        AttrKind::Align => to_attrs(split_into_tiers((0..=32).map(|exponent| 1 << exponent), &[4], &[1, 16])),
        AttrKind::Word(words) => {
            [words.iter().map(|word| Attr::Word(Symbol::new(word))).collect(), Vec::new(), Vec::new()]
        }
        _ => [[0, 1].map(|index| Attr::Ints([index].into())).into(), Vec::new(), Vec::new()],
    }
}

/// Returns what the values of `dimension` leave out, if they are only examples.
pub fn find_limitation(dimension: &Dimension) -> Option<String> {
    match dimension {
        Dimension::Element { classes, .. } if *classes == TypeClasses::OTHER => Some("other aggregate types".into()),
        Dimension::Attribute(def) if def.kind == AttrKind::Ints => Some(format!("other values of `{}`", def.name)),
        Dimension::Seed => Some("other types, attributes and trip counts than those sampled".into()),
        _ => None,
    }
}

/// One combination of values.
pub struct Point {
    pub coordinates: Vec<Coordinate>,
    /// The type in `coordinates` that stands for every integer width.
    pub probe_type: Option<Type>,
}

/// An iterator over every combination of the values of a space's dimensions, by ascending weight.
pub struct Points {
    tiers: Vec<Tiers>,
    /// The dimensions that have only the probe type in place of the integer types.
    probed_dimensions: Vec<usize>,
    /// The remaining blocks in descending order. A block is the product of one tier of each dimension.
    blocks: Vec<(u32, Vec<usize>)>,
    position: u64,
    pub remaining_count: u64,
}

impl Points {
    /// A dimension has a single value for each aspect that is not among `aspects`.
    pub fn new(space: &InstanceSpace, aspects: Aspects) -> Points {
        fn wrap<T>(tiers: [Vec<T>; 3], constructor: fn(T) -> Coordinate) -> Tiers {
            tiers.map(|values| values.into_iter().map(constructor).collect())
        }
        let list_values = |dimension: &Dimension| match *dimension {
            Dimension::Element { classes, is_index } => {
                wrap(list_element_types(classes, is_index, aspects), Coordinate::Element)
            }
            Dimension::Lanes { may_be_scalar } => wrap(list_lane_counts(may_be_scalar, aspects), Coordinate::Lanes),
            Dimension::Flags(allowed) => wrap(list_flag_subsets(allowed, aspects), Coordinate::Flags),
            Dimension::Attribute(def) => wrap(list_attributes(def), Coordinate::Attribute),
            Dimension::Seed => wrap([(0..1).collect(), (1..SAMPLE_COUNT).collect(), Vec::new()], Coordinate::Seed),
        };
        let tiers: Vec<Tiers> = space.dimensions.iter().map(list_values).collect();
        let mut blocks = vec![(0, Vec::new())];
        for values in &tiers {
            let extend = |(weight, chosen): &(u32, Vec<usize>)| {
                let nonempty = (0..TIER_WEIGHTS.len()).filter(|&tier| !values[tier].is_empty());
                nonempty.map(|tier| (weight + TIER_WEIGHTS[tier], [&chosen[..], &[tier]].concat())).collect::<Vec<_>>()
            };
            blocks = blocks.iter().flat_map(extend).collect();
        }
        blocks.sort_by(|first, second| second.cmp(first));
        let is_probed = |&index: &usize| {
            !aspects.contains(Aspects::WIDTH)
                && matches!(space.dimensions[index], Dimension::Element { is_index: false, .. })
        };
        let sizes = tiers.iter().map(|values| values.iter().map(Vec::len).sum::<usize>() as u64);
        let remaining_count = sizes.fold(1, u64::saturating_mul);
        Points {
            probed_dimensions: (0..tiers.len()).filter(is_probed).collect(),
            tiers,
            blocks,
            position: 0,
            remaining_count,
        }
    }

    /// Returns the weight of the next point.
    pub fn peek_weight(&self) -> Option<u32> {
        self.blocks.last().map(|block| block.0)
    }

    /// Replaces the probe type in `coordinates` by one that no index has.
    fn assign_probe_type(&self, coordinates: &mut [Coordinate]) -> Option<Type> {
        let is_used = |ty: &Type| {
            (0..coordinates.len())
                .any(|index| !self.probed_dimensions.contains(&index) && coordinates[index] == Coordinate::Element(*ty))
        };
        let (probe_type, mut is_assigned) = (PROBE_WIDTHS.into_iter().map(Type::int).find(|ty| !is_used(ty))?, false);
        for &index in &self.probed_dimensions {
            if matches!(coordinates[index], Coordinate::Element(ty) if ty.is(TypeClasses::INT)) {
                (coordinates[index], is_assigned) = (Coordinate::Element(probe_type), true);
            }
        }
        is_assigned.then_some(probe_type)
    }
}

impl Iterator for Points {
    type Item = Point;

    fn next(&mut self) -> Option<Point> {
        let (mut quotient, mut skew, mut block_size) = (self.position, 0, 1u64);
        let mut coordinates = Vec::with_capacity(self.tiers.len());
        for (tiers, &tier) in self.tiers.iter().zip(&self.blocks.last()?.1) {
            // The skew varies every dimension early in a block, in case the work limit ends it.
            let count = tiers[tier].len() as u64;
            let digit = (quotient + skew) % count;
            (quotient, skew, block_size) = (quotient / count, skew + digit, block_size.saturating_mul(count));
            coordinates.push(tiers[tier][digit as usize].clone());
        }
        (self.position, self.remaining_count) = (self.position + 1, self.remaining_count - 1);
        if self.position == block_size {
            self.blocks.pop();
            self.position = 0;
        }
        Some(Point { probe_type: self.assign_probe_type(&mut coordinates), coordinates })
    }
}
