//! The built-in dialects: `scalar`, `vector`, `masked`, `vp`, `cf` and `builtin`.

mod cf;
mod classify;
mod elementwise;
mod elementwise_ops;
mod flatten;
mod fold;
mod generic;
mod masked;
mod patterns;
mod scalar;
mod semantics;
mod slots;
mod vector;
mod vp;

use std::sync::LazyLock;

use lanefold_ir::{Opcode, Registry};

pub use elementwise::ElementwiseOp;
pub use flatten::flatten;
pub use fold::NoMemory;
pub use generic::{get_data_elements, get_dense_elements, is_global_list};
pub use semantics::get_elementwise_op;

/// The ops that only type conversions and meanings build.
pub const PACKING: [&str; 5] =
    ["vector.pack", "vector.unpack", "builtin.pack", "builtin.unpack", "builtin.poison_unless"];

/// The registry of the built-in dialects. Clone it to add your own.
pub fn registry() -> &'static Registry {
    static REGISTRY: LazyLock<Registry> = LazyLock::new(|| {
        let mut registry = Registry::default();
        let dialects = elementwise_ops::define_ops()
            .chain(scalar::define_ops())
            .chain(vector::define_ops())
            .chain(masked::define_ops())
            .chain(vp::define_ops());
        dialects.for_each(|def| _ = registry.add(def.with_semantics(semantics::evaluate)));
        elementwise_ops::add_groups(&mut registry);
        registry.add_group("histograms", masked::HISTOGRAMS.map(ElementwiseOp::name));
        cf::register(&mut registry);
        generic::register(&mut registry);
        registry
    });
    &REGISTRY
}

macro_rules! named_ops {
    ($($field:ident = $name:literal,)*) => {
        /// The built-in ops that Rust code names.
        #[derive(Clone, Copy)]
        pub struct Ops {
            $(#[doc = concat!("`", $name, "`")] pub $field: Opcode,)*
        }

        /// The built-in ops that Rust code names.
        #[inline]
        pub fn ops() -> &'static Ops {
            static OPS: LazyLock<Ops> =
                LazyLock::new(|| Ops { $($field: registry().get($name).expect("a built-in op"),)* });
            &OPS
        }
    };
}

named_ops! {
    add = "scalar.add",
    sub = "scalar.sub",
    mul = "scalar.mul",
    trunc = "scalar.trunc",
    icmp = "scalar.icmp",
    vscale = "scalar.vscale",
    set_field = "scalar.set_field",
    bitcast = "scalar.bitcast",
    pack = "vector.pack",
    splat = "vector.splat",
    extract = "vector.extract",
    insert = "vector.insert",
    vector_gep = "vector.gep",
    br = "cf.br",
    cond_br = "cf.cond_br",
    switch = "cf.switch",
    ret = "cf.return",
    if_else = "cf.if",
    for_range = "cf.for",
    do_while = "cf.loop",
    region_end = "cf.yield",
    region = "cf.region",
    call = "cf.call",
    indirect_call = "cf.indirect_call",
    variadic_call = "cf.variadic_call",
    unreachable = "cf.unreachable",
    generic_pack = "builtin.pack",
    poison_unless = "builtin.poison_unless",
    address = "builtin.address",
    data = "builtin.data",
    global = "builtin.global",
    freeze = "scalar.freeze",
    load = "scalar.load",
    store = "scalar.store",
    gep = "scalar.gep",
    alloca = "scalar.alloca",
    scratch = "scalar.scratch",
    memo = "scalar.memo",
    opaque = "scalar.opaque",
    speculative_load = "vector.speculative_load",
    unpredictable = "scalar.unpredictable",
}
