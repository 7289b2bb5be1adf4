//! The memory of a concrete execution: disjoint objects, with all other addresses out of bounds.

use std::collections::BTreeMap;

use lanefold_ir::semantics::{ByteAddress, Choice, MemoryModel, ScalarValue, Term};

/// The maximum total size of all objects, in bytes.
pub const MAX_BYTES: u64 = 1 << 28;
/// The minimum distance between two objects, in bytes.
const OBJECT_SPACING: u64 = 1 << 12;

/// Objects of bytes, keyed by address. `None` is a poison byte.
#[derive(Clone, Default, Debug)]
pub struct Heap {
    objects: BTreeMap<u64, Vec<Option<u8>>>,
    allocated_bytes: u64,
    /// A stack of the next nondeterministic values. When it is empty, each value is zero.
    pub choices: Vec<u64>,
}

impl Heap {
    /// Adds an object at `address`, unless it would overlap another.
    pub fn insert_object(&mut self, address: u64, bytes: Vec<Option<u8>>) -> Option<()> {
        let end = address.checked_add(bytes.len() as u64)?;
        let is_free =
            self.objects.range(..end).next_back().is_none_or(|(start, other)| start + other.len() as u64 <= address);
        self.allocated_bytes += bytes.len() as u64;
        is_free.then(|| _ = self.objects.insert(address, bytes))
    }

    /// The bytes of the object that starts at `address`.
    pub fn get_object(&self, address: u64) -> Option<&[Option<u8>]> {
        self.objects.get(&address).map(Vec::as_slice)
    }

    fn get_byte_mut(&mut self, address: &Term) -> Option<&mut Option<u8>> {
        self.get_concrete_bytes(address.to_u64()?, 1)?.first_mut()
    }
}

/// Converts `byte` to a scalar value. `None` becomes poison.
pub fn byte_to_scalar(byte: Option<u8>) -> ScalarValue {
    byte.map_or(ScalarValue::poison(8), |byte| Term::new(8, byte).into())
}

/// Converts a concrete `scalar_value` to a byte. Poison becomes `None`.
pub fn scalar_to_byte(scalar_value: &ScalarValue) -> Option<u8> {
    scalar_value.bits.to_u64().filter(|_| scalar_value.poison.to_bool() == Some(false)).map(|bits| bits as u8)
}

impl MemoryModel for Heap {
    fn read(&mut self, _: &Term, ByteAddress { address, .. }: ByteAddress) -> Option<ScalarValue> {
        self.get_byte_mut(address).map(|byte| byte_to_scalar(*byte))
    }

    fn write(&mut self, _: &Term, ByteAddress { address, .. }: ByteAddress, scalar_value: ScalarValue) -> Option<()> {
        self.get_byte_mut(address).map(|byte| *byte = scalar_to_byte(&scalar_value))
    }

    fn get_concrete_bytes(&mut self, address: u64, count: usize) -> Option<&mut [Option<u8>]> {
        let (start, bytes) = self.objects.range_mut(..=address).next_back()?;
        bytes.get_mut(usize::try_from(address - start).ok()?..)?.get_mut(..count)
    }

    fn allocate(&mut self, size: u64, align: u64) -> Option<u64> {
        let end =
            self.objects.last_key_value().map_or(15 * OBJECT_SPACING, |(start, bytes)| start + bytes.len() as u64);
        let address = end.checked_add(OBJECT_SPACING)?.checked_next_multiple_of(align.max(OBJECT_SPACING))?;
        self.allocated_bytes.checked_add(size.max(64)).filter(|&allocated_bytes| allocated_bytes <= MAX_BYTES)?;
        self.insert_object(address, vec![Some(0); size as usize]).map(|()| address)
    }

    fn is_in_same_object(&mut self, first: &Term, second: &Term) -> Term {
        let (first, second) = (first.to_u64().unwrap_or(0), second.to_u64().unwrap_or(0));
        let object = self.objects.range(..=first.min(second)).next_back();
        Term::bool(object.is_some_and(|(start, bytes)| first.max(second) - start <= bytes.len() as u64))
    }

    fn choose_bits(&mut self, choice: Choice) -> Term {
        Term::new(choice.width, self.choices.pop().unwrap_or(0))
    }
}
