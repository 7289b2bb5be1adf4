"""Build a program in a small dialect, lower it, prove a rule, and run the result."""

import numpy as np

import lanefold

RULES = """
dialect pixel {
  op average(a: vector<N x i8>, b: vector<N x i8>) -> vector<N x i8> pure commutative
    means vector.trunc<vector<N x i8>>((widen(a, N) + widen(b, N)) >> 1)
}

def widen(x, N) = vector.zext<vector<N x i16>>(x)

// The common bits plus half of the others, which cannot overflow.
rule lower_average: pixel.average(a, b) => (a & b) + ((a ^ b) >> 1)
"""

library = lanefold.Library()
rules = library.load_text(RULES, "pixel.rules")

# What a front end does: emit ops of the dialect.
program = lanefold.Program(library)
function = program.add_function("blend", ["vector<4 x i8>"] * 2, ["vector<4 x i8>"])
builder = lanefold.Builder(function.entry)
average = builder.create_op("pixel.average", function.parameters)
builder.create_op("cf.return", [average.result])

before = program.copy()
lanefold.Pipeline(library, ["legalize"], target="sse2").run(program)
print(lanefold.Diff(before, program))
print(program.print("ll"))

# lanefold decides this rule alone. For harder ones, `Prover()` runs z3.
proof = lanefold.Prover(solver=None).check_rule(rules, "lower_average")
print(f"{proof.name}: {proof.verdict} ({proof.detail})")

first, second = np.array([0, 10, 200, 255], np.uint8), np.array([1, 20, 100, 255], np.uint8)
[blended] = program.run("blend", first, second).results
print(blended.view(np.uint8))
