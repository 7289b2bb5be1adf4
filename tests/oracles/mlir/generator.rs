//! Seeded programs that apply the ops of `arith`, `index`, `math` and `vector` to random constants and print the results.

use std::fmt::Write;

use fastrand::Rng;

const INTEGER_TYPES: &[&str] = &["i8", "i16", "i32", "i64", "index"];
const FLOAT_TYPES: &[&str] = &["f32", "f64"];
const INTEGER_KINDS: &[&str] = &["add", "mul", "minui", "minsi", "maxui", "maxsi", "and", "or", "xor"];
const FLOAT_KINDS: &[&str] = &["add", "mul", "minnumf", "maxnumf", "minimumf", "maximumf"];

/// A scalar type, or a vector type if it has a shape.
#[derive(Clone)]
struct ValueType {
    shape: Option<Vec<usize>>,
    element: &'static str,
}

impl ValueType {
    fn vector(shape: &[usize], element: &'static str) -> ValueType {
        ValueType { shape: Some(shape.into()), element }
    }

    fn vector_or_scalar(shape: &[usize], element: &'static str) -> ValueType {
        ValueType { shape: (!shape.is_empty()).then(|| shape.into()), element }
    }

    fn with_element(&self, element: &'static str) -> ValueType {
        ValueType { element, ..self.clone() }
    }
}

impl std::fmt::Display for ValueType {
    fn fmt(&self, f: &mut std::fmt::Formatter) -> std::fmt::Result {
        let Some(shape) = &self.shape else { return f.write_str(self.element) };
        write!(f, "vector<{}{}>", shape.iter().map(|size| format!("{size}x")).collect::<String>(), self.element)
    }
}

/// The values that an operand may have, so that its op is defined.
#[derive(Clone, Copy)]
enum Domain {
    Any,
    Divisor,
    ShiftAmount,
    /// Floats in (0, 1), and small positive integers.
    Fraction,
    AboveOne,
}

struct Generator {
    rng: Rng,
    text: String,
    value_count: usize,
}

impl Generator {
    fn choose(&mut self, options: &[&'static str]) -> &'static str {
        options[self.rng.usize(..options.len())]
    }

    fn choose_shape(&mut self, ranks: std::ops::RangeInclusive<usize>) -> Vec<usize> {
        (0..self.rng.usize(ranks)).map(|_| self.rng.usize(1..=4)).collect()
    }

    fn choose_type(&mut self, elements: &[&'static str]) -> ValueType {
        let shape = self.choose_shape(0..=2);
        ValueType::vector_or_scalar(&shape, self.choose(elements))
    }

    fn format_elements(&mut self, shape: &[usize], element: &str, domain: Domain) -> String {
        if let Some((&size, inner)) = shape.split_first() {
            return format!(
                "[{}]",
                Vec::from_iter((0..size).map(|_| self.format_elements(inner, element, domain))).join(", ")
            );
        }
        let width = element[1..].parse().unwrap_or(64);
        // Floats are small multiples of a power of two, so that sums and products are exact in any order.
        match (element.starts_with('f'), domain) {
            _ if element == "i1" => self.rng.bool().to_string(),
            (true, Domain::Fraction) => format!("{:?}", f64::from(self.rng.u8(1..16)) / 16.0),
            (true, Domain::AboveOne | Domain::Divisor) => format!("{:?}", f64::from(self.rng.u8(3..20)) / 2.0),
            (true, _) => format!("{:?}", [0.5, 1.0, -1.0, 2.0, -2.0, 1.5, -2.5, 4.0][self.rng.usize(..8)]),
            (false, Domain::Any) => (self.rng.i64(..) >> self.rng.u32(64 - width..64)).to_string(),
            (false, Domain::Divisor) => (self.rng.i64(2..9) * if self.rng.bool() { 1 } else { -1 }).to_string(),
            (false, Domain::ShiftAmount) => self.rng.u32(..width).to_string(),
            (false, _) => self.rng.u8(1..100).to_string(),
        }
    }

    fn define(&mut self, result_count: usize, op: &str) -> Vec<String> {
        let names = Vec::from_iter((0..result_count).map(|index| format!("%v{}", self.value_count + index)));
        self.value_count += result_count;
        writeln!(self.text, "  {} = {op}", names.join(", ")).unwrap();
        names
    }

    fn create_operand(&mut self, ty: &ValueType, domain: Domain) -> String {
        let elements = self.format_elements(ty.shape.as_deref().unwrap_or(&[]), ty.element, domain);
        let literal = match ty.shape {
            Some(_) => format!("dense<{elements}> : {ty}"),
            None if ty.element == "i1" => elements,
            None => format!("{elements} : {ty}"),
        };
        self.define(1, &format!("arith.constant {literal}")).remove(0)
    }

    /// Adds an op whose text has `$0`, `$1`, .. for its operands, and prints its results after its name.
    fn add_op(&mut self, template: &str, operands: &[(&ValueType, Domain)], results: &[&ValueType]) {
        let mut op = template.to_owned();
        for (index, (ty, domain)) in operands.iter().enumerate() {
            op = op.replace(&format!("${index}"), &self.create_operand(ty, *domain));
        }
        for (name, ty) in self.define(results.len(), &op).into_iter().zip(results) {
            let label = template.split(' ').next().unwrap_or("");
            writeln!(self.text, "  vector.print str \"{label} {name} \"\n  vector.print {name} : {ty}").unwrap();
        }
    }

    fn add_elementwise_ops(&mut self, names: &str, elements: &[&'static str], domains: &[Domain]) {
        for name in names.split_whitespace() {
            let ty = match name {
                _ if name.starts_with("index.") => ValueType::vector_or_scalar(&[], "index"),
                // MLIR cannot lower these at a higher rank.
                _ if name.starts_with("math.is") => ValueType::vector(&[3], self.choose(elements)),
                _ => self.choose_type(elements),
            };
            let operands = Vec::from_iter(domains.iter().map(|&domain| (&ty, domain)));
            let suffix = if name.starts_with("index.") { String::new() } else { format!(" : {ty}") };
            let names = Vec::from_iter((0..domains.len()).map(|index| format!("${index}"))).join(", ");
            let results = match name {
                _ if name.ends_with("_extended") => vec![ty.clone(); 2],
                _ if name.starts_with("math.is") => vec![ty.with_element("i1")],
                _ => vec![ty.clone()],
            };
            self.add_op(&format!("{name} {names}{suffix}"), &operands, &Vec::from_iter(&results));
        }
    }

    fn add_arithmetic(&mut self) {
        use Domain::*;
        let wrapping = "arith.addi arith.subi arith.muli arith.andi arith.ori arith.xori arith.minui arith.maxui arith.minsi
            arith.maxsi index.add index.sub index.mul index.and index.or index.xor index.mins index.minu index.maxs index.maxu";
        self.add_elementwise_ops(wrapping, INTEGER_TYPES, &[Any, Any]);
        self.add_elementwise_ops("arith.mului_extended arith.mulsi_extended", &INTEGER_TYPES[..4], &[Any, Any]);
        let divisions =
            "arith.divui arith.divsi arith.remui arith.remsi arith.ceildivui arith.ceildivsi arith.floordivsi
            index.divs index.divu index.rems index.remu index.ceildivs index.ceildivu index.floordivs";
        self.add_elementwise_ops(divisions, INTEGER_TYPES, &[Any, Divisor]);
        let shifts = "arith.shli arith.shrui arith.shrsi index.shl index.shrs index.shru";
        self.add_elementwise_ops(shifts, INTEGER_TYPES, &[Any, ShiftAmount]);
        self.add_elementwise_ops("math.absi math.ctlz math.cttz math.ctpop", &INTEGER_TYPES[..4], &[Any]);
        let binary =
            "arith.addf arith.subf arith.mulf arith.divf arith.remf arith.minimumf arith.maximumf arith.minnumf
            arith.maxnumf math.copysign math.atan2";
        self.add_elementwise_ops(binary, FLOAT_TYPES, &[Any, Any]);
        let unary =
            "arith.negf math.absf math.ceil math.floor math.round math.roundeven math.trunc math.isnan math.isfinite";
        self.add_elementwise_ops(unary, FLOAT_TYPES, &[Any]);
        let functions = "math.sqrt math.rsqrt math.exp math.exp2 math.expm1 math.log math.log2 math.log10 math.log1p math.sin
            math.cos math.tan math.asin math.acos math.atan math.sinh math.cosh math.tanh math.asinh math.atanh math.cbrt
            math.erf math.erfc";
        self.add_elementwise_ops(functions, &["f64"], &[Fraction]);
        self.add_elementwise_ops("math.acosh", &["f64"], &[AboveOne]);
        self.add_elementwise_ops("math.powf", &["f64"], &[AboveOne, Any]);
    }

    fn add_comparisons_and_casts(&mut self) {
        use Domain::*;
        for predicate in ["eq", "ne", "slt", "sle", "sgt", "sge", "ult", "ule", "ugt", "uge"] {
            let ty = self.choose_type(INTEGER_TYPES);
            self.add_op(
                &format!("arith.cmpi {predicate}, $0, $1 : {ty}"),
                &[(&ty, Divisor); 2],
                &[&ty.with_element("i1")],
            );
        }
        for predicate in "false oeq ogt oge olt ole one ord ueq ugt uge ult ule une uno true".split(' ') {
            let ty = self.choose_type(FLOAT_TYPES);
            self.add_op(&format!("arith.cmpf {predicate}, $0, $1 : {ty}"), &[(&ty, Any); 2], &[&ty.with_element("i1")]);
        }
        let casts = [
            ("extui", "i8", "i32", Any),
            ("extsi", "i16", "i64", Any),
            ("trunci", "i64", "i8", Any),
            ("index_cast", "i16", "index", Any),
            ("index_castui", "i8", "index", Any),
            ("index_cast", "index", "i32", Any),
            ("extf", "f32", "f64", Any),
            ("truncf", "f64", "f32", Any),
            ("sitofp", "i32", "f64", Any),
            ("uitofp", "i16", "f32", Any),
            ("fptosi", "f32", "i16", Any),
            ("fptoui", "f64", "i8", AboveOne),
            ("bitcast", "f32", "i32", Any),
        ];
        for (name, source, result, domain) in casts {
            let ty = self.choose_type(&[source]);
            let result = ty.with_element(result);
            self.add_op(&format!("arith.{name} $0 : {ty} to {result}"), &[(&ty, domain)], &[&result]);
        }
        let ty = ValueType::vector(&self.choose_shape(1..=1), "i8");
        let mask = ty.with_element("i1");
        self.add_op(&format!("arith.addui_extended $0, $1 : {ty}, {mask}"), &[(&ty, Any); 2], &[&ty, &mask]);
        self.add_op(
            &format!("arith.select $0, $1, $2 : {mask}, {ty}"),
            &[(&mask, Any), (&ty, Any), (&ty, Any)],
            &[&ty],
        );
    }

    fn add_shape_ops(&mut self) {
        let (shape, element) = (self.choose_shape(1..=3), self.choose(&["i8", "i32", "index", "f32"]));
        let (create, rank) = (|shape: &[usize]| ValueType::vector(shape, element), shape.len());
        let (ty, any) = (create(&shape), Domain::Any);
        let kept =
            Vec::from_iter(shape[self.rng.usize(..=rank)..].iter().map(|&size| if self.rng.bool() { size } else { 1 }));
        let source = ValueType::vector_or_scalar(&kept, element);
        self.add_op(&format!("vector.broadcast $0 : {source} to {ty}"), &[(&source, any)], &[&ty]);
        let position = Vec::from_iter(shape[..self.rng.usize(1..=rank)].iter().map(|&size| self.rng.usize(..size)));
        let part = ValueType::vector_or_scalar(&shape[position.len()..], element);
        self.add_op(&format!("vector.extract $0{position:?} : {part} from {ty}"), &[(&ty, any)], &[&part]);
        self.add_op(
            &format!("vector.insert $0, $1{position:?} : {part} into {ty}"),
            &[(&part, any), (&ty, any)],
            &[&ty],
        );
        let offsets = Vec::from_iter(shape.iter().map(|&size| self.rng.usize(..size)));
        let sizes = Vec::from_iter(shape.iter().zip(&offsets).map(|(size, offset)| self.rng.usize(1..=size - offset)));
        let (window, ones) = (create(&sizes), vec![1; rank]);
        let attributes = format!("offsets = {offsets:?}, sizes = {sizes:?}, strides = {ones:?}");
        self.add_op(
            &format!("vector.extract_strided_slice $0 {{{attributes}}} : {ty} to {window}"),
            &[(&ty, any)],
            &[&window],
        );
        let skipped = self.rng.usize(..rank);
        let (window, attributes) =
            (create(&sizes[skipped..]), format!("offsets = {offsets:?}, strides = {:?}", &ones[skipped..]));
        let op = format!("vector.insert_strided_slice $0, $1 {{{attributes}}} : {window} into {ty}");
        self.add_op(&op, &[(&window, any), (&ty, any)], &[&ty]);
        let mut order = Vec::from_iter(0..rank);
        self.rng.shuffle(&mut order);
        let permuted = create(&Vec::from_iter(order.iter().map(|&dimension| shape[dimension])));
        self.add_op(&format!("vector.transpose $0, {order:?} : {ty} to {permuted}"), &[(&ty, any)], &[&permuted]);
        let flat = create(&[shape.iter().product()]);
        self.add_op(&format!("vector.shape_cast $0 : {ty} to {flat}"), &[(&ty, any)], &[&flat]);
        self.add_op(&format!("vector.shape_cast $0 : {flat} to {permuted}"), &[(&flat, any)], &[&permuted]);
        let (other_size, with_leading) = (self.rng.usize(1..=4), |size| create(&[&[size], &shape[1..]].concat()));
        let picks = Vec::from_iter((0..3).map(|_| self.rng.usize(..shape[0] + other_size)));
        let other = with_leading(other_size);
        self.add_op(
            &format!("vector.shuffle $0, $1 {picks:?} : {ty}, {other}"),
            &[(&ty, any), (&other, any)],
            &[&with_leading(3)],
        );
        let doubled = create(&[&shape[..rank - 1], &[2 * shape[rank - 1]]].concat());
        self.add_op(&format!("vector.interleave $0, $1 : {ty} -> {doubled}"), &[(&ty, any); 2], &[&doubled]);
        // MLIR cannot deinterleave `index` lanes.
        let (ty, doubled) =
            if element == "index" { (ty.with_element("i64"), doubled.with_element("i64")) } else { (ty, doubled) };
        self.add_op(&format!("vector.deinterleave $0 : {doubled} -> {ty}"), &[(&doubled, any)], &[&ty, &ty]);
        let (words, halves) = (ty.with_element("i32"), doubled.with_element("i16"));
        self.add_op(&format!("vector.bitcast $0 : {words} to {halves}"), &[(&words, any)], &[&halves]);
        let (mask, floats) = (ty.with_element("i1"), ty.with_element("f32"));
        self.add_op(&format!("vector.constant_mask {sizes:?} : {mask}"), &[], &[&mask]);
        let (size, names) = (ValueType::vector_or_scalar(&[], "index"), ["$0", "$1", "$2"][..rank].join(", "));
        self.add_op(&format!("vector.create_mask {names} : {mask}"), &vec![(&size, Domain::Divisor); rank], &[&mask]);
        self.add_op(&format!("vector.fma $0, $1, $2 : {floats}"), &[(&floats, any); 3], &[&floats]);
    }

    fn add_reductions(&mut self, kinds: &[&'static str], element: &'static str) {
        let (shape, kind, any) = (self.choose_shape(2..=3), self.choose(kinds), Domain::Any);
        let (ty, row, scalar) = (
            ValueType::vector(&shape, element),
            ValueType::vector(&shape[..1], element),
            ValueType::vector_or_scalar(&[], element),
        );
        self.add_op(&format!("vector.reduction <{kind}>, $0 : {row} into {scalar}"), &[(&row, any)], &[&scalar]);
        self.add_op(
            &format!("vector.reduction <{kind}>, $0, $1 : {row} into {scalar}"),
            &[(&row, any), (&scalar, any)],
            &[&scalar],
        );
        let dimension = self.rng.usize(..shape.len());
        let remove = |removed: &[usize]| {
            Vec::from_iter((0..shape.len()).filter(|index| !removed.contains(index)).map(|index| shape[index]))
        };
        let reduced =
            Vec::from_iter((0..shape.len()).filter(|&index| index == dimension || self.rng.bool() && kind != "mul"));
        let rest = ValueType::vector_or_scalar(&remove(&reduced), element);
        let op = format!("vector.multi_reduction <{kind}>, $0, $1 {reduced:?} : {ty} to {rest}");
        self.add_op(&op, &[(&ty, any), (&rest, any)], &[&rest]);
        let (rest, inclusive) = (ValueType::vector(&remove(&[dimension]), element), self.rng.bool());
        let op = format!(
            "vector.scan <{kind}>, $0, $1 {{inclusive = {inclusive}, reduction_dim = {dimension}}} : {ty}, {rest}"
        );
        self.add_op(&op, &[(&ty, any), (&rest, any)], &[&ty, &rest]);
        let (column, matrix) = (ValueType::vector(&shape[1..2], element), ValueType::vector(&shape[..2], element));
        let op = format!("vector.outerproduct $0, $1, $2 {{kind = #vector.kind<{kind}>}} : {row}, {column}");
        self.add_op(&op, &[(&row, any), (&column, any), (&matrix, any)], &[&matrix]);
        self.add_op(&format!("vector.outerproduct $0, $1 : {row}, {scalar}"), &[(&row, any), (&scalar, any)], &[&row]);
        self.add_contraction(element);
    }

    fn add_contraction(&mut self, element: &'static str) {
        let (sizes, forms) =
            (self.choose_shape(3..=3), ["ik kj ij", "ki jk ji", "ik k i", "k k ", "ijk ijk i", "ijk ik ij", "ik ki "]);
        let form = Vec::from_iter(self.choose(&forms).split(' '));
        let used = Vec::from_iter(["i", "j", "k"].into_iter().filter(|name| form.concat().contains(name)));
        let format_map = |names: &&str| {
            format!(
                "affine_map<({}) -> ({})>",
                used.join(", "),
                Vec::from_iter(names.chars().map(String::from)).join(", ")
            )
        };
        let iterators =
            Vec::from_iter(used.iter().map(|name| if form[2].contains(name) { "parallel" } else { "reduction" }));
        let [lhs, rhs, result] = [0, 1, 2].map(|index| {
            ValueType::vector_or_scalar(
                &Vec::from_iter(form[index].bytes().map(|name| sizes[usize::from(name - b'i')])),
                element,
            )
        });
        let maps = Vec::from_iter(form.iter().map(format_map)).join(", ");
        let op = format!(
            "vector.contract {{indexing_maps = [{maps}], iterator_types = {iterators:?}}} $0, $1, $2 : {lhs}, {rhs} into {result}"
        );
        self.add_op(&op, &[&lhs, &rhs, &result].map(|ty| (ty, Domain::Any)), &[&result]);
    }
}

/// Returns the program for `seed`.
pub fn generate_program(seed: u64) -> String {
    let mut generator = Generator { rng: Rng::with_seed(seed), text: String::new(), value_count: 0 };
    generator.add_arithmetic();
    generator.add_comparisons_and_casts();
    for _ in 0..3 {
        generator.add_shape_ops();
        generator.add_reductions(INTEGER_KINDS, "i32");
        generator.add_reductions(FLOAT_KINDS, "f64");
    }
    format!("func.func @main() {{\n{}  return\n}}\n", generator.text)
}
