//! Parsing and formatting numbers, and the elements of tensors and vectors.

use lanefold_ir::text::commas;
use lanefold_ir::{Attr, Cursor, FloatKind, Result, Type, TypeKind};

use crate::attribute::{create_array, parse_list};

/// The maximum number of elements that `sparse<..>` expands to.
const MAX_SPARSE_ELEMENTS: usize = 1 << 24;

fn decode_float(kind: FloatKind, bits: u128) -> Option<Attr> {
    kind.decode(bits).filter(|&value| kind.encode(value).0 == bits).map(|value| Attr::Float(value.to_bits()))
}

/// Consumes a float of `kind`, in decimal or as its bits.
pub fn parse_float(cursor: &mut Cursor, kind: FloatKind) -> Result<Attr> {
    let start = *cursor;
    let value = match cursor.peek_word().starts_with("0x") {
        true => u128::from_str_radix(&cursor.word()[2..], 16).ok().and_then(|bits| decode_float(kind, bits)),
        false => {
            let value = cursor.parse_decimal().and_then(|text| text.parse::<f64>().ok());
            value.filter(|_| kind.bits() <= 64).map(|value| Attr::Float(value.to_bits()))
        }
    };
    value.ok_or_else(|| start.expected("a float that an `f64` holds exactly"))
}

/// The width of an integer type, which may have a sign.
fn get_integer_width(ty: Type) -> Option<u32> {
    ty.lane_bits().or_else(|| ty.get_parameters()?.1.first()?.int()?.try_into().ok())
}

/// Consumes a Boolean or a number of type `ty`.
pub fn parse_scalar(cursor: &mut Cursor, ty: Type) -> Result<Attr> {
    let start = *cursor;
    let number = match ty.kind() {
        _ if matches!(cursor.peek_word(), "true" | "false") => return Ok(Attr::Bool(cursor.word() == "true")),
        TypeKind::Float(kind) => return parse_float(cursor, *kind),
        _ if cursor.peek_word().starts_with("0x") => i128::from_str_radix(&cursor.word()[2..], 16).ok(),
        _ => Some(cursor.number::<i128>("an integer")?),
    };
    let wrap = |number| u64::try_from(number).ok().filter(|_| get_integer_width(ty) == Some(64)).map(u64::cast_signed);
    let number = number.and_then(|number| i64::try_from(number).ok().or_else(|| wrap(number)));
    number.map(Attr::Int).ok_or_else(|| start.expected("an integer of at most 64 bits"))
}

/// The dimensions and the element type of a type of dense elements.
fn get_dense_shape(ty: Type) -> Option<(Vec<i64>, Type)> {
    let vector_shape = || ty.lanes().map(|lanes| (vec![lanes.min.into()], ty.element()));
    ty.get_shape().map(|(shape, element)| (shape.to_vec(), element)).or_else(vector_shape)
}

fn count_elements(shape: &[i64]) -> Option<usize> {
    shape.iter().try_fold(1usize, |count, &size| count.checked_mul(size.try_into().ok()?))
}

/// Consumes the nested lists of `shape`, and appends their elements to `elements`.
fn parse_nested_lists(cursor: &mut Cursor, shape: &[i64], element: Type, elements: &mut Vec<Attr>) -> Result<()> {
    let (start, Some((&size, inner_shape))) = (*cursor, shape.split_first()) else {
        return parse_scalar(cursor, element).map(|value| elements.push(value));
    };
    cursor.expect(b'[')?;
    let count = parse_list(cursor, b']', |cursor| parse_nested_lists(cursor, inner_shape, element, elements))?.len();
    if count as i64 == size {
        Ok(())
    } else {
        Err(start.error(format!("this list has {count} element(s), but its type has {size}")))
    }
}

/// Decodes a string of the little-endian bytes of elements, in hexadecimal.
fn decode_elements(text: &str, element: Type) -> Option<Vec<Attr>> {
    let width = get_integer_width(element).filter(|width| (2..=64).contains(width))?;
    let decode = |digits: &[u8]| {
        let bits = u64::from_str_radix(str::from_utf8(digits).ok()?, 16).ok()?.swap_bytes() >> (64 - 4 * digits.len());
        match element.kind() {
            TypeKind::Float(kind) => decode_float(*kind, bits.into()),
            _ => Some(Attr::Int(bits.cast_signed())),
        }
    };
    let (digits, digit_count) = (text.strip_prefix("0x")?.as_bytes(), 2 * width.div_ceil(8) as usize);
    digits.len().is_multiple_of(digit_count).then(|| digits.chunks(digit_count).map(decode).collect())?
}

/// Consumes the elements of `shape` as lists, as a string of bytes, or as one value for all.
fn parse_values(cursor: &mut Cursor, shape: &[i64], element: Type) -> Result<Vec<Attr>> {
    let (start, mut elements) = (*cursor, Vec::new());
    match cursor.peek() {
        b'>' => Ok(elements),
        b'"' => decode_elements(cursor.string()?, element)
            .filter(|elements| elements.len() == 1 || Some(elements.len()) == count_elements(shape))
            .ok_or_else(|| start.expected(&format!("the bytes of each `{element}`, in hexadecimal"))),
        first => parse_nested_lists(cursor, if first == b'[' { shape } else { &[] }, element, &mut elements)
            .map(|()| elements),
    }
}

/// Consumes `positions, values`. Every other element is zero.
fn parse_sparse_values(cursor: &mut Cursor, shape: &[i64], element: Type) -> Result<Vec<Attr>> {
    let start = *cursor;
    let count = count_elements(shape).filter(|&count| count <= MAX_SPARSE_ELEMENTS);
    let count = count
        .ok_or_else(|| start.error(format!("a sparse attribute can have at most {MAX_SPARSE_ELEMENTS} elements")))?;
    let (mut elements, parse_number) =
        (vec![Attr::Int(0); count], |cursor: &mut Cursor| cursor.number::<i64>("an index"));
    if cursor.peek() == b'>' {
        return Ok(elements);
    }
    let parse_position = |cursor: &mut Cursor| match cursor.eat(b'[') {
        true => parse_list(cursor, b']', parse_number),
        false => parse_number(cursor).map(|index| vec![index]),
    };
    let positions = if cursor.eat(b'[') {
        parse_list(cursor, b']', parse_position)?
    } else {
        vec![vec![parse_number(cursor)?; shape.len()]]
    };
    let values = cursor.expect(b',').and_then(|()| parse_values(cursor, &[positions.len() as i64], element))?;
    // MLIR takes the first of several values for one position.
    let entries = Vec::from_iter(positions.iter().zip(values.iter().cycle()));
    for (position, value) in entries.into_iter().rev() {
        let linearize =
            |offset, (&index, &size): (&i64, &i64)| (0..size).contains(&index).then(|| offset * size + index);
        let offset = position.iter().zip(shape).try_fold(0, linearize).filter(|_| position.len() == shape.len());
        let offset =
            offset.ok_or_else(|| start.error(format!("the position {position:?} is outside the shape {shape:?}")))?;
        elements[offset as usize] = value.clone();
    }
    Ok(elements)
}

/// Consumes `dense<..>` or `sparse<..>`, whose type is `ty`.
pub fn parse_elements(cursor: &mut Cursor, ty: Type) -> Result<Attr> {
    let (shape, element) =
        get_dense_shape(ty).ok_or_else(|| cursor.error(format!("`{ty}` is no tensor or vector type")))?;
    let parse = if cursor.eat_word("sparse") {
        parse_sparse_values
    } else {
        cursor.expect_word("dense").map(|()| parse_values)?
    };
    let elements = cursor.expect(b'<').and_then(|()| parse(cursor, &shape, element))?;
    cursor.expect(b'>').map(|()| Attr::from_fields("Dense", &[Attr::Type(ty), create_array(&elements)]))
}

pub fn format_scalar(value: &Attr, ty: Type) -> String {
    let kind = if let TypeKind::Float(kind) = ty.kind() { Some(*kind) } else { None };
    let value = match (value, kind) {
        (Attr::Float(bits), _) => f64::from_bits(*bits),
        (Attr::Int(value), Some(_)) => *value as f64,
        (Attr::Int(value), _) if ty.get_parameters().is_some_and(|entry| entry.0 == "unsigned_int") => {
            return value.cast_unsigned().to_string();
        }
        _ => return value.to_string(),
    };
    // MLIR's float literals need a point.
    match format!("{value:?}") {
        _ if !value.is_finite() => format!("0x{:X}", kind.unwrap_or(FloatKind::F64).encode(value).0),
        text if text.contains('.') => text,
        text => text.replace('e', ".0e"),
    }
}

fn format_nested_lists(elements: &[Attr], shape: &[i64], element: Type) -> String {
    let Some((&size, inner_shape)) = shape.split_first() else { return format_scalar(&elements[0], element) };
    let rows = elements.chunks(elements.len() / size as usize);
    format!("[{}]", commas(rows.map(|row| format_nested_lists(row, inner_shape, element))))
}

/// Formats `dense<..>` without its type `ty`.
pub fn format_elements(ty: Type, elements: &[Attr]) -> Result<String, String> {
    let (shape, element) = get_dense_shape(ty).ok_or_else(|| format!("dense elements cannot have the type `{ty}`"))?;
    let contents = match elements {
        [only] => format_scalar(only, element),
        _ if count_elements(&shape) != Some(elements.len()) => {
            return Err(format!("{} dense elements do not fit `{ty}`", elements.len()));
        }
        [] => String::new(),
        _ => format_nested_lists(elements, &shape, element),
    };
    Ok(format!("dense<{contents}>"))
}
