//! A sampled op as two functions with the same body: one for the interpreter, and one callable from C.

use lanefold::ir::{
    Flags, Function, InsertionPoint, Op, OpDescriptor, OperandKind, Type, TypeClasses, TypeKind, Value,
};
use lanefold::lang::Instance;

use super::machine::VSCALE;

/// A scalar or vector input or output of a case.
pub struct Port {
    /// The value's name in the body. An input's name starts with its operand's name.
    pub name: String,
    pub ty: Type,
    /// The byte offset of its slot in compiled code. Each lane is padded to whole bytes, so poison does not spread
    /// between lanes.
    pub offset: usize,
}

impl Port {
    pub fn lane_bits(&self) -> u32 {
        self.ty.lane_bits().unwrap_or(64)
    }

    pub fn lane_bytes(&self) -> usize {
        self.lane_bits().div_ceil(8).next_power_of_two() as usize
    }

    /// Returns the dialect that loads and stores the port, and its type in memory.
    fn get_storage_type(&self) -> (&'static str, Type) {
        let dialect = if self.ty.is(TypeClasses::VECTOR) { "vector" } else { "scalar" };
        let wide = self.ty.with_element(Type::int(8 * self.lane_bytes() as u32));
        (dialect, if self.ty.element().is(TypeClasses::INT) { wide } else { self.ty })
    }
}

pub fn lane_count(ty: Type) -> usize {
    ty.lanes().map_or(1, |lanes| lanes.min * if lanes.scalable { VSCALE } else { 1 }) as usize
}

pub struct Case {
    pub descriptor: OpDescriptor,
    /// The op's operand and result types, with structs flattened.
    pub types: Vec<Type>,
    pub inputs: Vec<Port>,
    pub outputs: Vec<Port>,
    /// The size of all slots, in bytes.
    pub size: usize,
    body: Vec<String>,
}

impl Case {
    /// Builds the case for an instance, or returns `None` if it is invalid in LLVM.
    pub fn new(Instance { mut function, root, .. }: Instance) -> Option<Case> {
        if !is_valid_in_llvm(&function, root) {
            return None;
        }
        let root = drop_inexact_flags(&mut function, root);
        let (descriptor, params) = (function.descriptor(root), function.params(function.entry()).to_vec());
        let types = function.types(function.operands(root).chain(function.results(root)));
        let types = types.iter().flat_map(|&ty| get_struct_fields(ty).unwrap_or(&[ty]).to_vec()).collect();
        let mut case = Case { descriptor, types, inputs: Vec::new(), outputs: Vec::new(), size: 0, body: Vec::new() };
        for param in params {
            case.define_input(function.value_name(param), function.ty(param), function.class(param));
        }
        let results: Vec<_> = function.results(root).collect();
        for (index, &result) in results.iter().enumerate() {
            function.set_value_name(result, &format!("result{index}"));
        }
        case.body.push(function.to_string().lines().nth(1)?.trim().into());
        match descriptor.opcode.name() {
            "scalar.alloca" => case.observe_alignment(),
            "vp.load_ff" => case.observe_first_fault(&format_operand(&function, function.operand(root, 2))),
            _ => results.iter().for_each(|&result| case.add_outputs(function.value_name(result), function.ty(result))),
        }
        Some(case)
    }

    pub fn name(&self) -> &'static str {
        self.descriptor.opcode.name()
    }

    /// The maximum lane count of any operand or result.
    pub fn lanes(&self) -> usize {
        self.types.iter().map(|&ty| lane_count(ty)).max().unwrap_or(1)
    }

    fn allocate_port(&mut self, name: &str, ty: Type) -> Port {
        let port = Port { name: name.into(), ty, offset: self.size };
        self.size += (lane_count(ty) * port.lane_bytes()).next_multiple_of(16);
        port
    }

    /// Defines `%name` from input ports, such that it has the operand kind `class`.
    fn define_input(&mut self, name: &str, ty: Type, class: OperandKind) {
        if let Some(fields) = get_struct_fields(ty) {
            let mut aggregate = format!("{ty} poison");
            for (index, &field) in fields.iter().enumerate() {
                self.define_input(&format!("{name}.field{index}"), field, OperandKind::Other);
                let next = if index + 1 == fields.len() { format!("%{name}") } else { format!("%{name}.to{index}") };
                let operands = format!("{aggregate}, %{name}.field{index}");
                self.body.push(format!("{next} = scalar.set_field{{path: [{index}]}}({operands})"));
                aggregate = next;
            }
        } else if let OperandKind::Scaled(factor) = class {
            self.body.push(format!("%{name}.vscale = scalar.vscale() : {ty}"));
            self.body.push(format!("%{name} = scalar.mul(%{name}.vscale, {ty} {factor})"));
        } else if class == OperandKind::Splat {
            self.define_input(&format!("{name}.lane"), ty.element(), OperandKind::Other);
            self.body.push(format!("%{name} = vector.splat(%{name}.lane) : {ty}"));
        } else {
            let port = self.allocate_port(name, ty);
            self.inputs.push(port);
        }
    }

    /// Adds an output port for `%name`, or for each of its fields.
    fn add_outputs(&mut self, name: &str, ty: Type) {
        let Some(fields) = get_struct_fields(ty) else {
            let port = self.allocate_port(name, ty);
            return self.outputs.push(port);
        };
        for (index, &field) in fields.iter().enumerate() {
            self.add_computed_output(
                &format!("{name}.{index}"),
                format!("scalar.get_field{{path: [{index}]}}(%{name})"),
                field,
            );
        }
    }

    fn add_computed_output(&mut self, name: &str, op: String, ty: Type) {
        self.body.push(format!("%{name} = {op} : {ty}"));
        self.add_outputs(name, ty);
    }

    /// Observes only the low bits of an allocation's address, which its alignment determines.
    fn observe_alignment(&mut self) {
        let align = self.descriptor.attr("align").and_then(|align| align.int()).unwrap();
        self.body.push("%bits = scalar.ptrtoint(%result0) : i64".into());
        self.add_computed_output("low", format!("scalar.urem(%bits, i64 {align})"), Type::int(64));
    }

    /// A first-fault load may load any number of lanes from 1 to `evl`.
    fn observe_first_fault(&mut self, evl: &str) {
        self.add_computed_output("loaded", "scalar.get_field{path: [0]}(%result0)".into(), self.types[3]);
        self.body.push("%taken = scalar.get_field{path: [1]}(%result0) : i32".into());
        self.add_computed_output("some", "scalar.icmp{predicate: ne}(%taken, i32 0)".into(), Type::bool());
        self.add_computed_output("within", format!("scalar.icmp{{predicate: ule}}(%taken, {evl})"), Type::bool());
    }

    /// Returns the function `@f`, which takes the inputs as parameters and returns the outputs.
    pub fn build_interpreted_function(&self) -> String {
        let format_list = |ports: &[Port], format_item: fn(&Port) -> String| {
            ports.iter().map(format_item).collect::<Vec<_>>().join(", ")
        };
        let params = format_list(&self.inputs, |port| format!("%{}: {}", port.name, port.ty));
        let types = format_list(&self.outputs, |port| port.ty.to_string());
        let results = format_list(&self.outputs, |port| format!("%{}", port.name));
        let arrow = if types.is_empty() { "" } else { " -> " };
        format!("func @f({params}){arrow}{types} {{\n  {}\n  cf.return({results})\n}}\n", self.body.join("\n  "))
    }

    /// Returns a function that takes the address of the slots, loads the inputs from them and stores the outputs.
    pub fn build_compiled_function(&self, function: &str) -> String {
        let format_slot_address = |Port { name, offset, .. }: &Port| {
            format!("%{name}.slot = scalar.gep{{element: i8}}(%slots, i64 {offset})")
        };
        let mut lines: Vec<_> = self.inputs.iter().chain(&self.outputs).map(format_slot_address).collect();
        for port @ Port { name, ty, .. } in &self.inputs {
            let (dialect, stored) = port.get_storage_type();
            let load = format!("{dialect}.load{{align: 16}}(%{name}.slot) : {stored}");
            if stored == *ty {
                lines.push(format!("%{name} = {load}"));
            } else {
                lines.push(format!("%{name}.wide = {load}"));
                lines.push(format!("%{name} = {dialect}.trunc(%{name}.wide) : {ty}"));
            }
        }
        lines.extend(self.body.iter().cloned());
        for port @ Port { name, ty, .. } in &self.outputs {
            let (dialect, stored) = port.get_storage_type();
            let suffix = if stored == *ty { "" } else { ".wide" };
            if stored != *ty {
                lines.push(format!("%{name}.wide = {dialect}.zext(%{name}) : {stored}"));
            }
            lines.push(format!("{dialect}.store{{align: 16}}(%{name}{suffix}, %{name}.slot)"));
        }
        format!("func @{function}(%slots: ptr) {{\n  {}\n  cf.return\n}}\n", lines.join("\n  "))
    }
}

fn get_struct_fields(ty: Type) -> Option<&'static [Type]> {
    if let TypeKind::Struct { fields, .. } = ty.kind() { Some(fields) } else { None }
}

fn format_operand(function: &Function, value: Value) -> String {
    value.as_const().map_or_else(|| format!("%{}", function.value_name(value)), |constant| constant.to_string())
}

/// Replaces `root` with the same op without value-changing fast-math flags. A reduction of parameters keeps `reassoc`,
/// which selects other lowerings; its inputs are exact in any order.
fn drop_inexact_flags(function: &mut Function, root: Op) -> Op {
    let (mut descriptor, operands) = (function.descriptor(root), function.operands(root).collect::<Vec<_>>());
    let has_constant =
        operands.iter().any(|&item| item.as_const().is_some() && function.ty(item).element().is(TypeClasses::FLOAT));
    let may_reorder = !has_constant && descriptor.opcode.name().contains(".reduce.f");
    descriptor.flags -=
        Flags::FAST - Flags::NNAN - Flags::NINF - if may_reorder { Flags::REASSOC } else { Flags::empty() };
    let types = function.types(function.results(root));
    let exact = function.add_op(InsertionPoint::Before(root), descriptor, &operands, &types, function.origin(root));
    for (old, new) in function.results(root).zip(function.results(exact)) {
        function.replace_uses(old, new);
    }
    function.erase(root);
    exact
}

/// LLVM's verifier has stricter constraints on some ops than their signatures.
fn is_valid_in_llvm(function: &Function, root: Op) -> bool {
    let descriptor = function.descriptor(root);
    let get_result_type = || function.ty(function.result(root));
    let is_on_parameter = || function.operand(root, 0).as_const().is_none();
    match descriptor.opcode.name() {
        "scalar.ptrtoaddr" | "vector.ptrtoaddr" => get_result_type().lane_bits() == Some(64),
        "scalar.gep" | "vector.gep" => function.operands(root).len() == 2,
        // A constant count could overflow the stack.
        "scalar.alloca" => get_result_type() == Type::ptr(0) && is_on_parameter(),
        // The comparison needs the count among the inputs.
        "vp.length" => is_on_parameter(),
        "vp.fcmp" => !matches!(descriptor.attrs.values()[0].word(), "true" | "false"),
        name if name.contains("splice") => {
            let lanes = get_result_type().lanes().map_or(0, |lanes| i64::from(lanes.min));
            descriptor.attrs.values()[0].int().is_some_and(|offset| (-lanes..lanes).contains(&offset))
        }
        _ => true,
    }
}
