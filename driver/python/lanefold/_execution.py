"""`Program.run`, on Python objects."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from lanefold._native import Program


class Execution(NamedTuple):
    """What a run has produced. Poison is masked, as in `numpy.ma`."""

    results: list[Any]
    """The results: NumPy scalars, arrays for vectors, and text for a type that NumPy lacks."""
    buffers: dict[str, Any]
    """The final contents of each buffer, by the name of its parameter, or the index of one that has no name."""
    output: str
    """What the program has printed."""


def run_function(program: Program, name: str, arguments: Sequence[object], vscale: int) -> Execution:
    # Importing NumPy takes longer than most pipelines, so it waits until here.
    from lanefold import _arrays

    function = program.get_function(name)
    parameters, result_types = function.parameters, function.result_types
    texts = _arrays.format_arguments(arguments, [parameter.type for parameter in parameters])
    output, results, buffers = program._run_on_text(name, texts, vscale)
    originals = {
        parameter.name or str(index): argument
        for index, (parameter, argument) in enumerate(zip(parameters, arguments, strict=True))
    }
    return Execution(
        [_arrays.parse_value(text, str(ty.element)) for text, ty in zip(results, result_types, strict=True)],
        {key[1:]: _arrays.parse_buffer(text, originals[key[1:]]) for key, text in buffers},
        output,
    )
