"""A rewrite framework: build and edit IR, apply rules to it, prove them, and run the result.

A `Library` holds dialects, rules and targets. A `Pipeline` applies its passes to a `Program`.
"""

from lanefold._display import Diff
from lanefold._execution import Execution
from lanefold._native import (
    Block,
    Builder,
    Diagnostic,
    Error,
    Explanation,
    Function,
    Library,
    Op,
    Pipeline,
    Program,
    Proof,
    Prover,
    Remark,
    Report,
    RuleFile,
    Stage,
    StaleHandleError,
    Stats,
    TestResult,
    Type,
    Value,
    __version__,
)

__all__ = [
    "Block",
    "Builder",
    "Diagnostic",
    "Diff",
    "Error",
    "Execution",
    "Explanation",
    "Function",
    "Library",
    "Op",
    "Pipeline",
    "Program",
    "Proof",
    "Prover",
    "Remark",
    "Report",
    "RuleFile",
    "Stage",
    "StaleHandleError",
    "Stats",
    "TestResult",
    "Type",
    "Value",
    "__version__",
]
