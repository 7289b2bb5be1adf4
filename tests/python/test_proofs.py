"""Testing and proving."""

import pytest

from lanefold import Error, Pipeline, Program, Prover

RULES = """rule right: scalar.mul(a: i32, 2) => a << 1
rule wrong: scalar.sub(a: i32, b) => a + b
"""


def test_rule_tests_find_the_wrong_rule(library):
    rules = library.load_text(RULES)
    right, wrong = map(rules.test_rule, rules.rule_names)
    assert right and right.has_fired and right.generated_count > 0
    assert not wrong
    assert wrong.failures[0].line == 2
    with pytest.raises(Error, match="did you mean `right`"):
        rules.test_rule("rihgt")


def test_rules_are_proved_and_refuted(library):
    rules, prover = library.load_text(RULES), Prover()
    right, wrong = (prover.check_rule(rules, name) for name in rules.rule_names)
    assert right and right.verdict == "proved"
    assert not wrong and wrong.verdict == "refuted"
    assert "func @before" in str(wrong.problems[0])


def test_hard_rule_is_undecided_without_a_solver(library):
    rules = library.load_text("rule r: scalar.fmul(a: f32, 0.5) => scalar.fdiv(a, 2.0)")
    assert Prover(solver=None).check_rule(rules, "r").verdict == "unknown"


def test_missing_solver_is_an_error(tmp_path):
    with pytest.raises(Error, match="proofs need an SMT solver"):
        Prover(str(tmp_path / "solver"))


@pytest.mark.parametrize(("limit", "verdict"), [(8, "proved"), (300, "refuted")])
def test_proof_covers_a_python_fact(library, limit, verdict):
    library.add_fact("is_narrow", lambda ty: ty.lane_bits <= limit)
    rules = library.load_text(
        "rule r: scalar.and(a: T, c) where is_narrow(T) && is_number_constant(c) && unsigned(c) == 255 => a"
    )
    assert Prover().check_rule(rules, "r").verdict == verdict


def test_exception_in_a_fact_reaches_tests_and_proofs(library):
    divisors = [1]
    library.add_fact("divide", lambda: 1 // divisors[0])
    rules = library.load_text("rule r: scalar.mul(a, 2) where divide() > 0 => a << 1")
    divisors[0] = 0
    with pytest.raises(ZeroDivisionError):
        rules.test_rule("r")
    with pytest.raises(ZeroDivisionError):
        Prover().check_rule(rules, "r")


def test_refinement_is_proved_and_refuted(library, program):
    library.load_text(RULES)
    rewritten, wrong = program.copy(), Program.parse(library, str(program).replace("i32 2", "i32 3"))
    Pipeline(library, ["user"]).run(rewritten)
    [proof], [refutation] = (Prover().prove_refinement(program, after) for after in (rewritten, wrong))
    assert (proof.name, proof.verdict, proof.detail) == ("f", "proved", "for all inputs")
    assert refutation.verdict == "refuted"
    assert "changes what `@f` does" in refutation.problems[0].message


def test_incomplete_target_is_reported(library):
    library.load_text("target no_xor extends base { illegal scalar.xor }")
    assert any("scalar.xor" in str(error) for error in library.check_target("no_xor"))
