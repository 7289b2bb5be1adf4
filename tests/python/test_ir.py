"""Parsing, walking, building and editing."""

import pathlib

import pytest

from lanefold import Builder, Error, Library, Pipeline, Program, StaleHandleError


def test_walk_shows_ops_values_and_types(program):
    function = program.get_function("f")
    multiply, add, _ = function.walk()
    assert [op.name for op in function.entry.ops] == ["scalar.mul", "scalar.add", "cf.return"]
    assert multiply.flags == ["nsw"]
    assert multiply.block == function.entry
    assert multiply.operands[0] == function.parameters[0]
    assert [value.constant for value in add.operands] == [None, -1]
    assert add.operands[0].defining_op == multiply
    assert multiply.result.users == [add]
    assert (add.result.name, str(add.result.type), add.result.type.lane_bits) == ("z", "i32", 32)
    assert len({multiply, function.walk()[0], add}) == 2


def test_parse_error_carries_its_diagnostic(library):
    with pytest.raises(Error, match="f.lf:2:8") as caught:
        Program.parse(library, "func @f(%x: i32) {\n  %y = scalar.mull(%x, %x)\n  cf.return()\n}", name="f.lf")
    [diagnostic] = caught.value.diagnostics
    assert (diagnostic.file, diagnostic.line, diagnostic.column) == ("f.lf", 2, 8)
    assert diagnostic.help == "did you mean `scalar.mul`?"


@pytest.mark.parametrize(("path", "format"), [("examples/sum.ll", "ll"), ("examples/mlir/clip.mlir", "mlir")])
def test_printed_text_parses_to_the_same_program(path, format):
    library = Library(mlir=True)
    text = Program.read(library, pathlib.Path(path)).print(format)
    assert Program.parse(library, text, format=format).print(format) == text
    assert Program.parse(library, text).functions


def test_build_loop_with_region_and_call_it(library):
    program = Program(library)
    callee = program.add_function("sum below", ["i32"], ["i32"])
    zero, one = (callee.create_constant("i32", value) for value in (0, 1))
    loop = Builder(callee.entry).create_op("cf.for", [zero, callee.parameters[0], one, zero])
    [[body]] = loop.regions
    assert body.owner == loop
    Builder(body).create_op("cf.yield", Builder(body).create_op("scalar.add", body.parameters).results)
    Builder(callee.entry).create_op("cf.return", loop.results)
    caller = program.add_function("main", [], ["i32"])
    builder, five = Builder(caller.entry), caller.create_constant("i32", 5)
    call = builder.create_op("cf.call", [five], attributes={"callee": '@"sum below"'}, result_types=["i32"])
    builder.create_op("cf.return", call.results)
    assert program.run("main").results == [10]
    assert Program.parse(library, program.print("ll")).run("main").results == [10]


def test_build_branches(library):
    program = Program(library)
    function = program.add_function("min", ["i8", "i8"], ["i8"])
    (a, b), join, builder = function.parameters, function.add_block(["i8"]), Builder(function.entry)
    is_less = builder.create_op("scalar.icmp", [a, b], attributes={"predicate": "slt"})
    branch = builder.create_op("cf.cond_br", is_less.results, successors=[(join, [a]), (join, [b])])
    Builder(join).create_op("cf.return", join.parameters)
    assert branch.successors == [(join, [a]), (join, [b])]
    assert [program.run("min", *pair).results for pair in [(-3, 4), (9, 4)]] == [[-3], [4]]


def test_attributes_round_trip(library):
    library.load_text("dialect d { op tag{count: int, label: string, scale: float, mask: ints, t: type}() }")
    attributes = {"count": -7, "label": 'a "b"\n', "scale": 1e-05, "mask": [2, 0], "t": library.parse_type("f32")}
    op = Builder(Program(library).add_function("f").entry).create_op("d.tag", attributes=attributes)
    assert op.attributes == attributes


@pytest.mark.parametrize(
    ("type", "value"),
    [
        ("i1", True),
        ("i128", -(2**100)),
        ("f64", 0.1),
        ("f32", float("-inf")),
        ("vector<2 x i8>", [1, 1]),
        ("i8", "poison"),
    ],
)
def test_constants_round_trip(program, type, value):
    assert program.functions[0].create_constant(type, value).constant == value


@pytest.mark.parametrize(
    ("name", "operand_count", "options", "message"),
    [
        ("scalar.addd", 2, {}, "did you mean `scalar.add`"),
        ("scalar.add", 1, {}, "2 operand"),
        ("scalar.add", 2, {"flags": ["nws"]}, "unknown flag"),
        ("scalar.add", 2, {"result_types": ["i64"]}, "i64"),
        ("scalar.add", 2, {"result_types": ["i32 i32"]}, "end of the type"),
        ("scalar.add", 2, {"attributes": {"align": 1}}, "no attribute `align`"),
        ("scalar.add", 2, {"region_parameter_types": [[]]}, "0 region"),
        ("scalar.icmp", 2, {}, "predicate"),
        ("cf.for", 1, {}, "operand"),
    ],
)
def test_invalid_op_is_refused_and_not_inserted(program, name, operand_count, options, message):
    function, text = program.functions[0], str(program)
    with pytest.raises(Error, match=message):
        Builder(function.walk()[0]).create_op(name, function.parameters * operand_count, **options)
    assert str(program) == text


def test_edits_change_the_result(program):
    function = program.functions[0]
    (multiply, add, terminator), [x] = function.walk(), function.parameters
    square = Builder(terminator).create_op("scalar.mul", [x, x])
    multiply.replace(square.results)
    with pytest.raises(Error, match="not defined on every path"):
        program.run("f", 5)
    Builder(add).move_op(square)
    add.set_operand(1, x)
    assert program.run("f", 5).results == [30]
    add.result.replace_uses(x)
    add.erase()
    assert program.run("f", 5).results == [5]


def test_harmful_edits_are_refused(program):
    function, text = program.functions[0], str(program)
    multiply, add, _ = function.walk()
    foreign_value = program.copy().functions[0].parameters[0]
    for edit, message in [
        (multiply.erase, "while `scalar.add` uses it"),
        (lambda: multiply.replace([]), "types"),
        (lambda: multiply.replace(multiply.results), "that it defines"),
        (lambda: add.set_operand(2, multiply.result), "none at index 2"),
        (lambda: add.set_operand(0, foreign_value), "another function"),
        (lambda: add.operands[1].replace_uses(multiply.result), "constant"),
        (lambda: Builder(add).create_op("scalar.add", add.operands, successors=[(function.entry, [])]), "terminator"),
        (lambda: program.add_function("f"), "already defines"),
    ]:
        with pytest.raises(Error, match=message):
            edit()
    assert str(program) == text


def test_nesting_is_limited(library):
    function = Program(library).add_function("f", ["i1"])
    outer, other = (Builder(function.entry).create_op("cf.if", function.parameters) for _ in range(2))
    block = outer.regions[0][0]
    with pytest.raises(Error, match="nesting is deeper"):
        for _ in range(200):
            block = Builder(block).create_op("cf.if", function.parameters).regions[0][0]
    with pytest.raises(Error, match="nesting is deeper"):
        Builder(block).move_op(other)
    with pytest.raises(Error, match="its own region"):
        Builder(block).move_op(outer)
    cycle = []
    cycle.append(cycle)
    with pytest.raises(Error, match="nesting is deeper"):
        function.create_constant("i8", cycle)


def test_handles_into_an_erased_op_are_stale(program):
    function = program.functions[0]
    [x], first = function.parameters, function.walk()[0]
    loop = Builder(first).create_op("cf.for", [x, x, x])
    [[body]] = loop.regions
    inner = Builder(body).create_op("scalar.add", [x, x])
    parameter, result, builder = body.parameters[0], inner.result, Builder(inner)
    loop.erase()
    for use in [
        lambda: loop.name,
        loop.erase,
        lambda: inner.operands,
        lambda: body.ops,
        lambda: parameter.type,
        lambda: first.set_operand(0, result),
        lambda: builder.create_op("scalar.add", [x, x]),
        lambda: Builder(first).move_op(inner),
    ]:
        with pytest.raises(StaleHandleError, match="erased"):
            use()
    assert repr(loop) == "<stale Op>"


def test_pipeline_invalidates_handles(library, program):
    function = program.functions[0]
    op, [x] = function.walk()[0], function.parameters
    Pipeline(library, ["dce"]).run(program)
    for use in [function.walk, lambda: op.name, lambda: program.functions[0].walk()[0].set_operand(0, x)]:
        with pytest.raises(StaleHandleError, match="expired"):
            use()


def test_incomplete_program_is_refused(library):
    program = Program(library)
    assert "func @f()" in str(program.add_function("f"))
    for use in [program.verify, program.print, lambda: program.run("f"), lambda: Pipeline(library, []).run(program)]:
        with pytest.raises(Error, match="(?s)no terminator.*`@f`"):
            use()
