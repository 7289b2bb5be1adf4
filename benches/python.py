"""Time a pipeline against the command, and a greedy rewrite against xDSL.

Usage: python benches/python.py target/release/lanefold, after `pip install . --group bench`.
"""

import gc
import os
import resource
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from pathlib import Path

from xdsl.context import Context
from xdsl.dialects import arith, builtin, func
from xdsl.ir import SSAValue
from xdsl.parser import Parser
from xdsl.pattern_rewriter import (
    GreedyRewritePatternApplier,
    PatternRewriter,
    PatternRewriteWalker,
    RewritePattern,
    op_type_rewrite_pattern,
)

import lanefold

OP_COUNT = 20_000
RUN_COUNT = 11

RULES = """
rule add_zero: arith.addi(a, 0) => a
rule multiply_by_two: arith.muli(a, 2) => arith.addi(a, a)
rule undo_xor: arith.xori(arith.xori(a, b), b) => a
"""


def is_constant(value: SSAValue, expected: int) -> bool:
    op = value.owner
    return isinstance(op, arith.ConstantOp) and op.value.value.data == expected


class AddZero(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.AddiOp, rewriter: PatternRewriter) -> None:
        if is_constant(op.rhs, 0):
            rewriter.replace(op, [], [op.lhs])


class MultiplyByTwo(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.MuliOp, rewriter: PatternRewriter) -> None:
        if is_constant(op.rhs, 2):
            rewriter.replace(op, arith.AddiOp(op.lhs, op.lhs))


class UndoXor(RewritePattern):
    @op_type_rewrite_pattern
    def match_and_rewrite(self, op: arith.XOrIOp, rewriter: PatternRewriter) -> None:
        inner = op.lhs.owner
        if isinstance(inner, arith.XOrIOp) and inner.rhs is op.rhs:
            rewriter.replace(op, [], [inner.lhs])


def get_cpu_seconds() -> float:
    """Return the CPU time of this process and its children."""
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def measure_seconds(action: Callable[..., object], *arguments: object) -> float:
    gc.collect()
    start = get_cpu_seconds()
    action(*arguments)
    return get_cpu_seconds() - start


def select_median_pair(times: list[tuple[float, float]]) -> tuple[float, float]:
    """Return the pair with the median ratio. Its two times are adjacent, so a drift in speed affects both."""
    return sorted(times, key=lambda pair: pair[0] / pair[1])[len(times) // 2]


def generate_arith_module() -> str:
    """Return a chain of OP_COUNT ops, in which each rule fires once in every five."""
    steps = [("addi", "%zero"), ("muli", "%two"), ("xori", "%y"), ("xori", "%y"), ("subi", "%y")]
    lines = ["%zero = arith.constant 0 : i32", "%two = arith.constant 2 : i32"]
    for index in range(OP_COUNT):
        name, operand = steps[index % len(steps)]
        lines.append(f"%v{index + 1} = arith.{name} %v{index}, {operand} : i32")
    return "\n".join(["func.func @f(%v0: i32, %y: i32) -> i32 {", *lines, f"func.return %v{OP_COUNT} : i32", "}"])


def compare_with_xdsl() -> None:
    text, library, context = generate_arith_module(), lanefold.Library(mlir=True), Context()
    library.load_text(RULES, "bench.rules")
    for dialect in (builtin.Builtin, func.Func, arith.Arith):
        context.load_dialect(dialect)
    pipeline = lanefold.Pipeline(library, ["bench"])
    walker = PatternRewriteWalker(GreedyRewritePatternApplier([AddZero(), MultiplyByTwo(), UndoXor()]))
    times = []
    for _ in range(RUN_COUNT):
        program, module = lanefold.Program.parse(library, text), Parser(context, text).parse_module()
        times.append((measure_seconds(walker.rewrite_module, module), measure_seconds(pipeline.run, program)))
    if not Parser(context, program.print("mlir")).parse_module().is_structurally_equivalent(module):
        sys.exit("lanefold and xDSL have different results")
    peer, ours = select_median_pair(times)
    print(f"greedy rewrite of {OP_COUNT} ops: {ours * 1e3:.2f} ms, xDSL {peer * 1e3:.0f} ms, {peer / ours:.0f}x")


def generate_vp_module(function_count: int, step_count: int) -> str:
    names = ["add", "mul", "xor", "sdiv", "sub", "and", "urem", "shl"]
    body = "".join(
        f"  %v{index + 1} = call V @llvm.vp.{names[index % 8]}.v8i32(V %v{index}, V %v0, <8 x i1> %m, i32 %n)\n"
        for index in range(step_count)
    )
    function = f"(V %v0, <8 x i1> %m, i32 %n) {{\n{body}  ret V %v{step_count}\n}}\n"
    return "".join(f"define V @f{number}{function}" for number in range(function_count)).replace("V", "<8 x i32>")


def compare_with_command(executable: str, directory: Path) -> None:
    source, expected, actual = (directory / name for name in ("in.ll", "command.ll", "python.ll"))
    source.write_text(generate_vp_module(1000, 100))

    def run_command() -> None:
        subprocess.run([executable, "legalize", "--target", "avx2", source, "-o", expected], check=True)

    def transform_file() -> None:
        actual.write_text(lanefold.Pipeline(lanefold.Library(), ["legalize"], target="avx2").transform_file(source))

    def run_in_memory() -> None:
        library = lanefold.Library()
        program = lanefold.Program.read(library, source)
        lanefold.Pipeline(library, ["legalize"], target="avx2").run(program)
        actual.write_text(program.print("ll"))

    for name, action in [("transform_file", transform_file), ("read, run and print", run_in_memory)]:
        times = [(measure_seconds(run_command), measure_seconds(action)) for _ in range(RUN_COUNT)]
        if actual.read_text() != expected.read_text():
            sys.exit(f"{name} and the command have different results")
        command, ours = select_median_pair(times)
        print(f"{name}: {ours * 1e3:.0f} ms, the command {command * 1e3:.0f} ms, {ours / command:.2f}x its time")


def main() -> None:
    if len(sys.argv) != 2:
        sys.exit(__doc__)
    os.sched_setaffinity(0, {min(os.sched_getaffinity(0))})
    with tempfile.TemporaryDirectory() as directory:
        compare_with_command(sys.argv[1], Path(directory))
    compare_with_xdsl()


if __name__ == "__main__":
    main()
