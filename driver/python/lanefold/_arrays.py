"""Converting NumPy's values from and to the text of `lanefold run`."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lanefold._native import Type

_FLOAT_DTYPES = {"f16": np.float16, "f32": np.float32, "f64": np.float64}


def find_dtype(type_name: str) -> np.dtype[Any] | None:
    """Return the narrowest dtype that holds the scalar type `type_name`, if there is one."""
    if type_name in _FLOAT_DTYPES:
        return np.dtype(_FLOAT_DTYPES[type_name])
    if type_name == "i1":
        return np.dtype(np.bool_)
    match = re.fullmatch(r"i(\d+)", "i64" if type_name == "index" else type_name)
    if match is None:
        return None
    return np.dtype(next((f"int{bits}" for bits in (8, 16, 32, 64) if int(match[1]) <= bits), "object"))


def get_type_name(dtype: np.dtype[Any]) -> str:
    if dtype.kind == "b":
        return "i1"
    type_name = f"{'f' if dtype.kind == 'f' else 'i'}{8 * dtype.itemsize}"
    if dtype.kind not in "iu" and not (dtype.kind == "f" and type_name in _FLOAT_DTYPES):
        raise TypeError(f"a buffer holds bools, integers or floats of at most 64 bits, not {dtype}")
    return type_name


def format_scalar(scalar: Any, type_name: str) -> str:
    if scalar is np.ma.masked:
        return "poison"
    if isinstance(scalar, bool | np.bool_):
        return "true" if scalar else "false"
    if isinstance(scalar, int | np.integer):
        return str(scalar)
    if not isinstance(scalar, float | np.floating):
        raise TypeError(f"expected a number, an array or a string as an argument, but got {scalar!r}")
    if np.isnan(scalar) and type_name in _FLOAT_DTYPES:
        # Only the bits have the sign and the payload.
        nan = np.array(scalar, _FLOAT_DTYPES[type_name])
        return hex(nan.view(f"u{nan.itemsize}").item())
    return repr(float(scalar))


def format_list(scalars: Any, type_name: str) -> str:
    items = scalars.ravel() if isinstance(scalars, np.ndarray) else scalars
    return f"[{', '.join(format_scalar(scalar, type_name) for scalar in items)}]"


def format_argument(argument: object, ty: Type) -> str:
    if isinstance(argument, str):
        return argument
    is_array = isinstance(argument, np.ndarray) and argument is not np.ma.masked
    if isinstance(argument, np.ndarray) and is_array and re.match(r"ptr\b", str(ty)):
        type_name = get_type_name(argument.dtype)
        return type_name + format_list(argument, type_name)
    if is_array or isinstance(argument, list | tuple):
        return format_list(argument, str(ty.element))
    return format_scalar(argument, str(ty.element))


def format_arguments(arguments: Sequence[object], types: Sequence[Type]) -> list[str]:
    if len(arguments) != len(types):
        raise TypeError(f"the function takes {len(types)} argument(s), but got {len(arguments)}")
    texts = []
    buffers: dict[int, NDArray[Any]] = {}
    for number, (argument, ty) in enumerate(zip(arguments, types, strict=True), 1):
        text = format_argument(argument, ty)
        if isinstance(argument, np.ndarray) and re.match(r"\w+\[", text):
            shared = next((other for other, array in buffers.items() if np.shares_memory(array, argument)), None)
            if shared is None:
                buffers[number] = argument
            elif buffers[shared] is argument:
                text = f"&{shared}"
            else:
                raise ValueError(f"arguments {shared} and {number} overlap: pass '&{shared}+OFFSET' as the second")
        texts.append(text)
    return texts


def parse_scalar(text: str, dtype: np.dtype[Any]) -> Any:
    if dtype.kind == "b":
        return text == "true"
    if dtype.kind != "f":
        return int(text)
    return np.array(int(text, 16), f"u{dtype.itemsize}").view(dtype)[()] if text.startswith("0x") else float(text)


def parse_value(text: str, element_name: str) -> Any:
    """Parse a scalar, or a list of scalars in brackets, whose type is `element_name`."""
    dtype = find_dtype(element_name)
    if dtype is None:
        return text
    items = re.findall(r"[^][, ]+", text)
    mask = [item in ("poison", "undef") for item in items]
    scalars = [0 if is_masked else parse_scalar(item, dtype) for item, is_masked in zip(items, mask, strict=True)]
    array = np.ma.array(scalars, dtype, mask=mask) if any(mask) else np.array(scalars, dtype)
    return array if text.startswith("[") else array[0]


def parse_buffer(text: str, argument: object) -> Any:
    """Parse a buffer, with the shape and the dtype of `argument` if that is an array."""
    element_name, bracket, contents = text.partition("[")
    array = parse_value(bracket + contents, element_name)
    return array.astype(argument.dtype).reshape(argument.shape) if isinstance(argument, np.ndarray) else array
