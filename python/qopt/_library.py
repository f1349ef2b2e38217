"""Finds libQOptC and declares the functions and types of qopt-c/Compiler.h."""

import ctypes
import functools
import os
from ctypes import POINTER, c_bool, c_char_p, c_int32, c_int64, c_size_t, c_uint32, c_void_p
from pathlib import Path
from typing import Any

from qopt._errors import Error
from qopt._tensors import CModel, CTensor

API_MAJOR = 1
API_MINOR = 0
_NAME = "libQOptC.so"
_DEBIAN_PACKAGES = {"libMLIR": "libmlir-22", "libLLVM": "libllvm22", "libzip": "libzip4"}

DiagnosticCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p, c_char_p)
ProgressCallback = ctypes.CFUNCTYPE(None, c_void_p, c_int32, c_char_p, c_int64, c_int64)
WriteCallback = ctypes.CFUNCTYPE(None, c_void_p, c_void_p, c_size_t)


class Callbacks(ctypes.Structure):
    _fields_ = (
        ("user_data", c_void_p),
        ("diagnostic", DiagnosticCallback),
        ("progress", ProgressCallback),
    )


class COption(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("value", c_char_p), ("list", POINTER(c_char_p)))


class CPass(ctypes.Structure):
    _fields_ = (("name", c_char_p), ("options", POINTER(COption)), ("num_options", c_size_t))


class CompileOptions(ctypes.Structure):
    _fields_ = (
        ("entry", c_char_p),
        ("target", c_char_p),
        ("threads", c_uint32),
        ("simulate", c_bool),
    )


class CompareOptions(ctypes.Structure):
    _fields_ = (
        ("compile", CompileOptions),
        ("schemes", POINTER(c_char_p)),
        ("activations", c_char_p),
        ("criteria", c_char_p),
        ("data", c_char_p),
        ("labels", c_char_p),
        ("calibration_data", c_char_p),
        ("mask", c_char_p),
        ("batch", c_uint32),
        ("iterations", c_uint32),
        ("text_path", c_char_p),
        ("json_path", c_char_p),
        ("csv_path", c_char_p),
    )


# The type of the result, and then those of the arguments.
_JOB = _MODULE = _EXECUTABLE = c_void_p
_FUNCTIONS: dict[str, tuple[Any, ...]] = {
    "qoptGetVersion": (c_char_p,),
    "qoptJobCreate": (_JOB, POINTER(Callbacks)),
    "qoptJobCancel": (None, _JOB),
    "qoptJobDestroy": (None, _JOB),
    "qoptModuleLoad": (_MODULE, _JOB, c_char_p),
    "qoptModuleParse": (_MODULE, _JOB, c_char_p, c_size_t, c_char_p),
    "qoptModuleDestroy": (None, _MODULE),
    "qoptModuleSave": (c_bool, _JOB, _MODULE, c_int32, c_char_p),
    "qoptModuleWrite": (c_bool, _JOB, _MODULE, c_int32, WriteCallback, c_void_p),
    "qoptModuleDescribe": (POINTER(CModel), _JOB, _MODULE, c_char_p),
    "qoptModuleGetLayers": (POINTER(c_char_p), _MODULE),
    "qoptModuleRunPasses": (_MODULE, _JOB, _MODULE, POINTER(CPass), c_size_t),
    "qoptModuleRunPipeline": (_MODULE, _JOB, _MODULE, c_char_p),
    "qoptModuleCompile": (_EXECUTABLE, _JOB, _MODULE, POINTER(CompileOptions)),
    "qoptModuleReadInputs": (c_bool, _JOB, _MODULE, c_char_p, POINTER(c_char_p), POINTER(CTensor)),
    "qoptModuleExport": (c_bool, _JOB, _MODULE, POINTER(CompileOptions), *[c_char_p] * 3),
    "qoptModuleCompare": (c_bool, _JOB, _MODULE, POINTER(CompareOptions)),
    "qoptExecutableDestroy": (None, _EXECUTABLE),
    "qoptExecutableDescribe": (POINTER(CModel), _EXECUTABLE),
    "qoptExecutableRun": (c_int32, _EXECUTABLE, POINTER(CTensor), POINTER(CTensor)),
    "qoptExecutableGetError": (c_char_p,),
    "qoptExecutableTrim": (None,),
    "qoptTensorRelease": (None, POINTER(CTensor)),
}


def find_library() -> Path:
    if chosen := os.environ.get("QOPT_LIBRARY"):
        if not os.path.isfile(chosen):
            raise Error(f"QOPT_LIBRARY is '{chosen}', which is not a file")
        return Path(chosen).absolute()
    package = Path(__file__).resolve().parent
    if (installed := package / "lib" / _NAME).is_file():
        return installed
    tools = Path(os.environ.get("QOPT_BIN_DIR") or package.parents[1] / "build" / "bin")
    if (built := tools.resolve().parent / "lib" / _NAME).is_file():
        return built
    raise Error(
        f"{_NAME} is in neither '{installed.parent}' nor '{built.parent}': install qopt with pip, "
        "or in a checkout run 'tools/dev build'"
    )


@functools.cache
def library() -> ctypes.CDLL:
    """Loads the library. Its symbols and LLVM's stay local, away from other copies of LLVM."""
    path = find_library()
    try:
        loaded = ctypes.CDLL(str(path), mode=os.RTLD_LOCAL)
    except OSError as error:
        lacking = os.path.basename(str(error).partition(": ")[0]).partition(".")[0]
        if package := _DEBIAN_PACKAGES.get(lacking):
            raise Error(f"qopt needs Debian's package {package}, or its like: {error}") from None
        raise Error(f"cannot load '{path}': {error}") from None
    if not hasattr(loaded, "qoptGetAPIVersion"):
        raise Error(f"'{path}' is not qopt's library")
    major, minor = divmod(loaded.qoptGetAPIVersion(), 1 << 16)
    if major != API_MAJOR or minor < API_MINOR:
        raise Error(f"expected C API {API_MAJOR}.{API_MINOR}, but '{path}' has {major}.{minor}")
    for name, (result, *arguments) in _FUNCTIONS.items():
        function = getattr(loaded, name)
        function.restype, function.argtypes = result, arguments
    return loaded


def get_version() -> str:
    return str(library().qoptGetVersion().decode())
