"""Running programs on NumPy's values."""

import numpy as np
import pytest

from lanefold import Error, Program

COPY = """define void @copy(ptr %to, ptr %from) {
  %value = load i16, ptr %from
  %next = getelementptr i16, ptr %to, i64 1
  store i16 %value, ptr %next
  ret void
}"""


def parse_identity(library, type):
    return Program.parse(library, f"func @f(%x: {type}) -> {type} {{ cf.return(%x) }}")


@pytest.mark.parametrize(
    ("element", "array"),
    [
        ("i1", np.array([True, False])),
        ("i8", np.array([-128, 127], np.int8)),
        ("i64", np.array([-(2**63), 2**63 - 1])),
        *[
            (f"f{bits}", np.arange(0, 2**bits, 2**bits // 999, object).astype(f"u{bits // 8}").view(f"f{bits // 8}"))
            for bits in (16, 32, 64)
        ],
        ("f32", np.array([np.inf, -np.inf, -0.0, -np.nan, 1e-45], np.float32)),
    ],
)
def test_vectors_keep_every_bit(library, element, array):
    [result] = parse_identity(library, f"vector<{len(array)} x {element}>").run("f", array).results
    assert result.dtype == array.dtype
    assert result.tobytes() == array.tobytes()


@pytest.mark.parametrize(("type", "value"), [("i128", 2**100), ("f32", 3), ("i1", True), ("ptr", "null")])
def test_scalars_round_trip(library, type, value):
    assert parse_identity(library, type).run("f", value).results == [value]


def test_poison_is_masked(library):
    [result] = parse_identity(library, "vector<2 x i8>").run("f", np.ma.array([1, 2], mask=[True, False])).results
    assert result.tolist() == [None, 2]
    assert parse_identity(library, "i8").run("f", np.ma.masked).results[0] is np.ma.masked


def test_buffers_keep_shape_and_dtype_and_arguments_stay_unchanged(library):
    destination = np.zeros((2, 2), np.uint16)
    buffers = Program.parse(library, COPY).run("copy", destination, np.array([65535], np.uint16)).buffers
    assert buffers["to"].dtype == np.uint16
    assert buffers["to"].tolist() == [[0, 65535], [0, 0]]
    assert not destination.any()


def test_aliasing_is_kept_or_refused(library):
    program, array = Program.parse(library, COPY), np.array([7, 8, 9], np.int16)
    assert program.run("copy", array, array).buffers["to"].tolist() == [7, 7, 9]
    assert program.run("copy", array, "&1+4").buffers["to"].tolist() == [7, 9, 9]
    with pytest.raises(ValueError, match="overlap"):
        program.run("copy", array, array[1:])


def test_vscale_sets_the_lane_count(library):
    program = parse_identity(library, "vector<vscale x 2 x i8>")
    assert program.run("f", 1, vscale=2).results[0].tolist() == [1] * 4
    with pytest.raises(Error, match="power of two"):
        program.run("f", 1, vscale=3)


@pytest.mark.parametrize(
    ("arguments", "exception", "message"),
    [
        ([], TypeError, "takes 2 argument"),
        ([None, None], TypeError, "got None"),
        ([np.zeros(2, np.complex64), "null"], TypeError, "complex64"),
        ([np.zeros(1, np.int16), np.zeros(1, np.int16)], Error, "<text>:4"),
    ],
)
def test_invalid_run_is_an_error(library, arguments, exception, message):
    with pytest.raises(exception, match=message):
        Program.parse(library, COPY).run("copy", *arguments)
