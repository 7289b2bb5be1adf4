//! The data layout: sizes, alignments and byte order.

use std::sync::{Arc, PoisonError, RwLock};

use hashbrown::HashMap;

use crate::{Symbol, Type, TypeKind, Types};

/// Byte order, sizes and alignments. Widths are in bits and alignments in bytes. The default is LLVM's.
#[derive(Clone, Debug, PartialEq)]
pub struct Layout {
    /// Whether the most significant byte comes first.
    pub big_endian: bool,
    /// The width and alignment of pointers, by address space. Unlisted address spaces use the entry for 0.
    pub pointers: HashMap<u32, (u32, u64)>,
    /// The address space of the stack.
    pub stack_space: u32,
    /// The alignment of integers, by width.
    pub ints: HashMap<u64, u64>,
    /// The alignment of floats, by width.
    pub floats: HashMap<u64, u64>,
    /// The alignment of vectors, by width.
    pub vectors: HashMap<u64, u64>,
    /// The minimum alignment of a struct that is not packed.
    pub aggregate_align: u64,
    /// The address spaces whose pointers must not be cast to integers.
    pub non_integral_spaces: Vec<u32>,
    /// The address spaces whose index width is less than their pointer size.
    pub narrow_index_spaces: Vec<u32>,
    /// Whether the module specifies neither a layout nor a known triple, so that the alignments are only lower bounds.
    pub is_assumed: bool,
    /// The bodies of named types.
    pub named: HashMap<Symbol, Type>,
    /// The bodies of declared types.
    pub representations: Representations,
}

/// The struct type that represents each declared type in the interpreter. Clones share one table, which only grows.
#[derive(Clone, Debug, Default)]
pub struct Representations(Arc<RwLock<HashMap<Type, Type>>>);

impl Representations {
    /// Returns the representation of `ty`, if one has been inserted.
    pub fn get(&self, ty: Type) -> Option<Type> {
        self.0.read().unwrap_or_else(PoisonError::into_inner).get(&ty).copied()
    }

    /// Records that `ty` consists of `parts`.
    pub fn insert(&self, ty: Type, parts: &[Type]) {
        self.0.write().unwrap_or_else(PoisonError::into_inner).insert(ty, Type::record(parts));
    }
}

/// It is a cache, which does not distinguish layouts.
impl PartialEq for Representations {
    fn eq(&self, _: &Representations) -> bool {
        true
    }
}

/// Selects the alignment of scalars and vectors.
#[derive(Clone, Copy)]
enum Alignment {
    Specified,
    /// The size rounded up to a power of two.
    Natural,
}

impl Default for Layout {
    fn default() -> Layout {
        Layout {
            big_endian: false,
            pointers: [(0, (64, 8))].into(),
            stack_space: 0,
            ints: [(8, 1), (16, 2), (32, 4), (64, 4)].into(),
            floats: HashMap::new(),
            vectors: HashMap::new(),
            aggregate_align: 1,
            non_integral_spaces: Vec::new(),
            narrow_index_spaces: Vec::new(),
            is_assumed: false,
            named: HashMap::new(),
            representations: Representations::default(),
        }
    }
}

impl Layout {
    fn get_pointer_spec(&self, space: u32) -> (u32, u64) {
        self.pointers.get(&space).or_else(|| self.pointers.get(&0)).copied().unwrap_or((64, 8))
    }

    /// Whether `ty` is a pointer that must not be cast to an integer.
    pub fn is_non_integral(&self, ty: Type) -> bool {
        matches!(ty.kind(), TypeKind::Ptr(space) if self.non_integral_spaces.contains(space))
    }

    /// Whether `ty` is a pointer whose index width is less than its size.
    #[inline]
    pub fn has_narrow_index(&self, ty: Type) -> bool {
        !self.narrow_index_spaces.is_empty()
            && matches!(ty.kind(), TypeKind::Ptr(space) if self.narrow_index_spaces.contains(space))
    }

    /// Whether the size and field offsets of `ty` are the same under every layout that the module may be compiled with.
    pub fn has_known_size(&self, ty: Type) -> bool {
        let collect_offsets = |alignment| {
            let mut offsets = Vec::new();
            self.compute_size_and_align(ty, 1, alignment, 0, &mut |offset| offsets.push(offset))
                .map(|(size, _)| (size, offsets))
        };
        !self.is_assumed || collect_offsets(Alignment::Specified) == collect_offsets(Alignment::Natural)
    }

    /// Resolves a named type to its body. Returns any other type unchanged.
    pub fn body(&self, ty: Type) -> Type {
        match ty.kind() {
            TypeKind::Foreign(name) => self.named.get(name).copied().unwrap_or(ty),
            TypeKind::Declared(..) => self.representations.get(ty).unwrap_or(ty),
            _ => ty,
        }
    }

    /// Returns the size in bits of the scalar or vector type `ty`; for a scalable vector, its minimum size.
    #[inline]
    pub fn bits(&self, ty: Type) -> Option<u64> {
        let (count, lane) = match ty.kind() {
            TypeKind::Vector(lanes, element) => (lanes.min, element.kind()),
            scalar => (1, scalar),
        };
        let bits = if let TypeKind::Ptr(space) = lane { self.get_pointer_spec(*space).0 } else { lane.bits()? };
        Some(u64::from(count) * u64::from(bits))
    }

    /// Flattens `ty` into its scalar types. Returns `None` if there are more than `limit`.
    pub fn scalars(&self, ty: Type, vscale: u32, limit: u64) -> Option<Types> {
        let (mut scalars, mut worklist, mut steps) = (Types::new(), Types::from([ty]), 0u64);
        while let Some(ty) = worklist.pop().map(|ty| self.body(ty)) {
            let (count, element) = match ty.kind() {
                TypeKind::Vector(lanes, element) => {
                    (u64::from(lanes.min) * if lanes.scalable { vscale.into() } else { 1 }, *element)
                }
                TypeKind::Array(length, element) => (*length, *element),
                TypeKind::Struct { fields, .. } => {
                    worklist.extend(fields.iter().rev());
                    (0, ty)
                }
                _ => {
                    scalars.push(self.bits(ty).map(|_| ty)?);
                    continue;
                }
            };
            steps = steps.checked_add(count.max(1)).filter(|&steps| steps <= limit)?;
            worklist.extend(std::iter::repeat_n(element, count as usize));
        }
        Some(scalars)
    }

    /// Returns the allocation size of `ty` in bytes, which is its array stride.
    pub fn size(&self, ty: Type, vscale: u32) -> Option<u64> {
        self.compute_size_and_align(ty, vscale, Alignment::Specified, 0, &mut |_| ()).map(|(size, _)| size)
    }

    /// Returns the byte offset of each struct field or array element of `ty`.
    pub fn offsets(&self, ty: Type, vscale: u32) -> Option<Vec<u64>> {
        if let TypeKind::Array(length, element) = *self.body(ty).kind() {
            return (0..length).map(|index| self.size(element, vscale)?.checked_mul(index)).collect();
        }
        let mut offsets = Vec::new();
        self.compute_size_and_align(ty, vscale, Alignment::Specified, 0, &mut |offset| offsets.push(offset))
            .map(|_| offsets)
    }

    /// Returns the size and alignment of `ty`, and calls `field` with the offset of each struct field.
    fn compute_size_and_align(
        &self,
        ty: Type,
        vscale: u32,
        alignment: Alignment,
        depth: usize,
        field: &mut dyn FnMut(u64),
    ) -> Option<(u64, u64)> {
        let measure_element = |ty| {
            (depth < crate::MAX_NESTING)
                .then(|| self.compute_size_and_align(ty, vscale, alignment, depth + 1, &mut |_| ()))?
        };
        match self.body(ty).kind() {
            TypeKind::Array(length, element) => {
                measure_element(*element).and_then(|(size, align)| Some((size.checked_mul(*length)?, align)))
            }
            TypeKind::Struct { fields, packed } => {
                let (mut end, mut max_align) = (0u64, 1);
                for &ty in fields {
                    let (size, align) =
                        measure_element(ty).map(|(size, align)| (size, if *packed { 1 } else { align }))?;
                    let start = end.checked_next_multiple_of(align)?;
                    field(start);
                    (end, max_align) = (start.checked_add(size)?, max_align.max(align));
                }
                let size = end.checked_next_multiple_of(max_align)?;
                let align = if *packed { 1 } else { max_align.max(self.aggregate_align) };
                Some((size.checked_next_multiple_of(align)?, align))
            }
            _ => {
                let ty = self.body(ty);
                let align = match alignment {
                    Alignment::Specified => self.align(ty)?,
                    Alignment::Natural => self.bits(ty)?.div_ceil(8).next_power_of_two(),
                };
                Some((
                    self.bits(ty)?.div_ceil(8).next_multiple_of(align).checked_mul(if ty.is_scalable() {
                        vscale.into()
                    } else {
                        1
                    })?,
                    align,
                ))
            }
        }
    }

    /// The ABI alignment of a scalar or vector.
    pub fn align(&self, ty: Type) -> Option<u64> {
        let bits = self.bits(ty)?;
        let specified_align = match ty.kind() {
            TypeKind::Ptr(space) => Some(self.get_pointer_spec(*space).1),
            TypeKind::Float(_) => self.floats.get(&bits).copied(),
            TypeKind::Vector(..) => self.vectors.get(&bits).copied(),
            _ if let Some(&align) = self.ints.get(&bits) => Some(align),
            _ => {
                let wider = self.ints.iter().filter(|(width, _)| **width >= bits).min();
                wider.or(self.ints.iter().max()).map(|(_, &align)| align)
            }
        };
        Some(specified_align.unwrap_or(bits.div_ceil(8).next_power_of_two().min(1 << 32)))
    }
}
