"""Configuration of the lit suite: every .mlir and .test file outside the excluded folders."""

import os

import lit.formats
from lit.llvm import llvm_config

config.name = "qopt"
config.test_format = lit.formats.ShTest()
config.suffixes = [".mlir", ".test"]
config.excludes = ["Benchmarks", "Inputs", "Python", "Unit"]
config.test_source_root = os.path.dirname(__file__)
config.test_exec_root = os.path.join(config.qopt_obj_root, "test")

# Our tools come first, then LLVM's: FileCheck, not, split-file, mlir-opt and the rest.
tool_dirs = [os.path.join(config.qopt_obj_root, "bin"), config.llvm_tools_dir]
llvm_config.with_environment("PATH", tool_dirs, append_path=True)
llvm_config.with_system_environment(["HOME", "TMPDIR"])
config.environment["XDG_CACHE_HOME"] = os.path.join(config.test_exec_root, "cache")

config.substitutions += [
    ("%python", f'"{config.python_executable}"'),
    ("%cc", f'"{config.host_cc}" {config.host_cc_flags}'),
    ("%llvm_lib", os.path.join(config.llvm_tools_dir, os.pardir, "lib")),
    ("%qopt_src", config.qopt_src_root),
    ("%qopt_lib", os.path.join(config.qopt_obj_root, "lib")),
]
