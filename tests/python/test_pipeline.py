"""Pipelines, and callbacks into Python."""

import os
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from lanefold import Builder, Error, Library, Pipeline, Program, StaleHandleError

DOUBLE = "rule double: scalar.mul(a: i32, 2) => a + a"


def list_op_names(program):
    return [op.name for op in program.functions[0].walk()]


@pytest.mark.parametrize(
    ("passes", "options", "command"),
    [
        (["legalize"], {"target": "sse2"}, "legalize --target sse2 examples/divide.ll"),
        (
            ["vectorize"],
            {"target": "avx2", "settings": {"vector_width": 4}},
            "vectorize --target avx2 --width 4 examples/threshold.ll",
        ),
        (["simplify"], {"driver": "egraph"}, "opt --passes simplify --driver egraph examples/egraph/narrowed.ll"),
    ],
)
def test_output_equals_the_commands(library, executable, passes, options, command):
    expected, path = subprocess.check_output([executable, *command.split()], text=True), command.split()[-1]
    pipeline, program = Pipeline(library, passes, **options), Program.read(library, path)
    assert program.print("ll") != expected
    pipeline.run(program)
    assert program.print("ll") == expected
    assert pipeline.transform_file(path) == expected


def test_stats_count_rules_and_list_remarks(library, program):
    library.load_text(DOUBLE, "tidy.rules")
    assert Pipeline(library, ["tidy"]).run(program).fired == {"double": 1}
    stats = Pipeline(library, ["vectorize"], target="avx2").run(Program.read(library, "examples/threshold.ll"))
    assert [remark.function for remark in stats.remarks if remark.verdict == "passed"] == ["boost"]


def test_lowered_mlir_dialect_keeps_its_result():
    library = Library(mlir=True)
    library.load_file("examples/modular/modular.rules")
    program = Program(library)
    function = program.add_function("square", ["i32"], ["i32"])
    builder = Builder(function.entry)
    residue = builder.create_op("modular.from_int", function.parameters, result_types=["modular.int<7>"])
    square = builder.create_op("modular.mul", residue.results * 2)
    builder.create_op("cf.return", builder.create_op("modular.to_int", square.results).results)
    Pipeline(library, ["lower_modular"]).run(program)
    assert "modular" not in program.print("ll")
    assert program.run("square", 12).results == [4]


@pytest.mark.parametrize(
    ("passes", "options", "message"),
    [
        (["legalise"], {}, "did you mean `legalize`"),
        ([], {"target": "avx3"}, "unknown target"),
        ([], {"driver": "lazy"}, "unknown driver"),
        ([], {"settings": {"width": 1}}, "unknown setting"),
    ],
)
def test_invalid_pipeline_is_refused(library, passes, options, message):
    with pytest.raises(Error, match=message):
        Pipeline(library, passes, **options)


def test_program_of_another_library_is_refused(program):
    with pytest.raises(Error, match="another Library"):
        Pipeline(Library(), ["dce"]).run(program)


def test_failed_load_leaves_the_library_unchanged(library):
    with pytest.raises(Error, match="scalar.mull"):
        library.load_text("dialect d { op a() }\nrule r: scalar.mull(a, b) => a")
    assert library.load_text("dialect d { op a() }\n" + DOUBLE).rule_names == ["double"]


def test_explain_says_why(library, program):
    library.load_text("rule triple: scalar.mul(a, 3) => a + a + a")
    [explanation] = Pipeline(library, []).explain(program, rule="triple")
    assert (explanation.line, explanation.op) == (2, "scalar.mul{nsw}(i32, i32 2) : i32")
    assert "does not match" in explanation.text
    lowerings = Pipeline(library, ["legalize"], target="sse2").explain(Program.read(library, "examples/divide.ll"))
    assert "chosen" in lowerings[0].text


@pytest.mark.parametrize(("answer", "expected_name"), [(True, "scalar.add"), (False, "scalar.mul")])
def test_fact_decides_a_guard(library, program, answer, expected_name):
    calls = []
    library.add_fact("is_cheap", lambda ty, factor: calls.append((str(ty), factor)) or answer)
    library.load_text("rule r: scalar.mul(a, c) where is_number_constant(c) && is_cheap(a, signed(c)) => a + a")
    # Loading has tried the rule on samples.
    calls.clear()
    Pipeline(library, ["user"]).run(program)
    assert set(calls) == {("i32", 2)}
    assert list_op_names(program)[0] == expected_name


@pytest.mark.parametrize("cheapest", ["scalar.add", "scalar.shl"])
def test_cost_function_chooses_the_lowering(library, program, cheapest):
    library.add_fact("get_cost", lambda name: 1 if name == cheapest else 2.5)
    library.load_text("""target priced extends base {
      legal scalar.add, scalar.shl cost get_cost(op)
      illegal scalar.mul
      rule by_add: scalar.mul(a, 2) => a + a
      rule by_shift: scalar.mul(a, 2) => a << 1
    }""")
    Pipeline(library, ["legalize"], target="priced").run(program)
    assert list_op_names(program)[0] == cheapest


def test_fact_cannot_replace_a_built_in_one(library):
    with pytest.raises(Error, match="built-in fact"):
        library.add_fact("min", max)


def test_fact_with_an_invalid_result_is_an_error(library):
    library.add_fact("forgets_to_return", lambda: None)
    with pytest.raises(TypeError, match="got None"):
        library.load_text("rule r: scalar.mul(a, 2) where forgets_to_return() => a + a")


def test_pass_runs_in_a_rule_files_pipeline(library, program):
    kept = []

    def drop_additions(function):
        kept.extend(function.walk())
        for op in function.walk():
            if op.name == "scalar.add":
                op.replace(op.operands[:1])

    library.add_pass("drop_additions", drop_additions)
    library.load_text(DOUBLE + "\npipeline both { drop_additions; greedy user }")
    Pipeline(library, ["both"]).run(program)
    assert program.run("f", 5).results == [10]
    assert list_op_names(program) == ["scalar.add", "cf.return"]
    with pytest.raises(StaleHandleError, match="expired"):
        kept[0].erase()


def test_invalid_output_of_a_pass_is_an_error(library, program):
    library.add_pass("truncate", lambda function: function.walk()[-1].erase())
    with pytest.raises(Error, match="after the pass `truncate`"):
        Pipeline(library, ["truncate", "cse"]).run(program)
    with pytest.raises(Error, match="no terminator"):
        program.run("f", 1)


def test_pass_cannot_reach_the_running_program(library, program):
    library.add_pass("reenter", lambda _: program.functions)
    with pytest.raises(Error, match="in use"):
        Pipeline(library, ["reenter"]).run(program)


@pytest.mark.parametrize("passes", [["failing_pass"], ["user"], ["priced"]])
def test_exception_in_a_callback_reaches_the_caller(library, passes):
    exception, calls = KeyError("from the callback"), []

    def raise_exception(*arguments):
        calls.append(arguments)
        raise exception

    library.add_fact("failing_fact", lambda ty: raise_exception() if ty.lane_bits == 77 else 1)
    library.add_pass("failing_pass", raise_exception)
    library.load_text("rule r: scalar.mul(a, 2) where failing_fact(a) > 0 => a + a")
    library.load_text(
        "target t extends base { legal scalar.* cost failing_fact(T) } pipeline priced { convert to t }", "t.target"
    )
    # There are enough functions for several threads.
    text = "".join(f"func @f{n}(%x: i77) -> i77 {{ %y = scalar.mul(%x, i77 2) cf.return(%y) }}\n" for n in range(2000))
    program = Program.parse(library, text)
    with pytest.raises(KeyError) as caught:
        Pipeline(library, passes, threads=4).run(program)
    assert caught.value is exception
    assert len(calls) == 1
    assert Pipeline(library, ["dce"]).run(program).fired == {}


def test_each_thread_gets_its_own_exception(library, program):
    barrier = threading.Barrier(2)

    def raise_thread_id(_):
        barrier.wait()
        raise KeyError(threading.get_ident())

    def run_pipeline(copy):
        with pytest.raises(KeyError) as caught:
            Pipeline(library, ["raise_thread_id"]).run(copy)
        return caught.value.args[0] == threading.get_ident()

    library.add_pass("raise_thread_id", raise_thread_id)
    with ThreadPoolExecutor(2) as pool:
        assert list(pool.map(run_pipeline, [program, program.copy()])) == [True, True]


def test_interpreter_lock_is_released(library, program, tmp_path):
    # Rust blocks on the pipe until this thread has written to it, which needs the lock.
    pipe = tmp_path / "pipe.lf"
    os.mkfifo(pipe)
    with ThreadPoolExecutor(1) as pool:
        output = pool.submit(Pipeline(library, ["dce"]).transform_file, pipe)
        pipe.write_text(str(program))
        assert output.result() == str(program)
