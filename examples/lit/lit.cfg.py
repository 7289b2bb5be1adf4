"""Runs the `.ll` files here as tests: `lit examples/lit`, with `lanefold` and `FileCheck-22` on the path."""

import lit.formats
from lit.TestingConfig import TestingConfig

config: TestingConfig
config.name = "lanefold"
config.test_format = lit.formats.ShTest()
config.suffixes = [".ll"]
config.substitutions.append(("FileCheck", "FileCheck-22"))
