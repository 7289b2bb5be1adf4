//! The analysis manager caches a result until its function, layout or module changes.

use std::sync::Arc;

use lanefold::analysis::{Analysis, AnalysisContext, preserve_analyses};
use lanefold::ir::{Attachments, Const, Function, InsertionPoint, Layout, Op, OperandKind, Symbol, Type, Value};
use lanefold::{Format, Program, Source};

struct OpCountAnalysis;

impl Analysis for OpCountAnalysis {
    type Key = ();
    type Output = usize;

    fn compute(context: &AnalysisContext, (): ()) -> usize {
        context.function.live_ops().count()
    }
}

/// A function, its `add` op and its parameter.
fn parse_function() -> (Function, Op, Value) {
    let text = "func @f(%x: i32) -> i32 { %y = scalar.add(%x, %x)  cf.return(%y) }";
    let program = Program::parse(&lanefold::library_of(&[]), Source::new("f.lf", text), Format::Lanefold).unwrap();
    let function = program.function("f").unwrap().clone();
    let (add, param) = (function.walk(function.body())[0], function.params(function.entry())[0]);
    (function, add, param)
}

fn count_ops(function: &Function, layout: &Arc<Layout>) -> Arc<usize> {
    AnalysisContext::new(function, layout, None).get_analysis::<OpCountAnalysis>(())
}

fn create_zero() -> Value {
    Const::zero(Type::int(32)).into()
}

#[test]
fn every_edit_invalidates_cached_results() {
    type Edit = fn(&mut Function, Op, Value);
    let edits: &[(&str, Edit)] = &[
        ("erase", |function, add, _| function.erase(add)),
        ("copy_op", |function, add, _| _ = function.copy_op(add, InsertionPoint::Before(add), &mut Default::default())),
        ("move_op", |function, add, _| function.move_op(add, InsertionPoint::End(function.entry()))),
        ("set_operand", |function, add, _| function.set_operand(add, 0, create_zero())),
        ("replace_uses", |function, _, param| function.replace_uses(param, create_zero())),
        ("replace_uses_if", |function, _, param| function.replace_uses_if(param, create_zero(), |_, _| true)),
        ("set_descriptor", |function, add, _| function.set_descriptor(add, function.descriptor(add))),
        ("set_attachments", |function, add, _| function.set_attachments(add, Attachments::default())),
        ("add_param", |function, _, _| _ = function.add_param(function.entry(), Type::bool())),
        ("add_block", |function, _, _| _ = function.add_block(function.body())),
        ("assume", |function, _, param| function.assume(param, OperandKind::Splat)),
        ("origin", |function, _, _| {
            function.origin.attachments =
                function.with_attachment(Attachments::default(), Symbol::new("attrs"), "nofree")
        }),
        ("clear", |function, _, _| function.clear()),
    ];
    let ((original, add, param), layout) = (parse_function(), Arc::default());
    for (name, edit) in edits {
        let mut function = original.clone();
        let cached = count_ops(&function, &layout);
        assert!(Arc::ptr_eq(&cached, &count_ops(&function, &layout)), "the result is not cached");
        edit(&mut function, add, param);
        assert!(!Arc::ptr_eq(&cached, &count_ops(&function, &layout)), "`{name}` leaves a stale result");
    }
}

#[test]
fn results_are_not_shared_with_clone_or_other_layout() {
    let ((function, ..), layout) = (parse_function(), Arc::default());
    let cached = count_ops(&function, &layout);
    assert!(!Arc::ptr_eq(&cached, &count_ops(&function.clone(), &layout)));
    assert!(!Arc::ptr_eq(&cached, &count_ops(&function, &Arc::default())));
}

#[test]
fn preserving_edit_keeps_only_valid_results() {
    let ((mut function, add, _), layout) = (parse_function(), Arc::default());
    let cached = count_ops(&function, &layout);
    preserve_analyses(&mut function, |function| function.set_operand(add, 0, create_zero()));
    assert!(Arc::ptr_eq(&cached, &count_ops(&function, &layout)));
    function.erase(add);
    preserve_analyses(&mut function, |_| {});
    assert_eq!(*count_ops(&function, &layout), 1);
}
