"""A small model with its samples, and the ways in which people save such files."""

import io
import zipfile

import numpy as np

from support import dense

BATCH = 4
_RNG = np.random.default_rng(0)
# Ten samples leave the last batch short. Eighths are exact in float16.
X = (_RNG.integers(-40, 40, (10, 6)) / 8).astype(np.float32)
IDS = _RNG.integers(0, 5, (10, 6))
WEIGHT = _RNG.normal(size=(6, 3)).astype(np.float32)
HIDDEN = X + IDS.astype(np.float32)
Y = HIDDEN @ WEIGHT
# The model gets the first seven right.
LABELS = np.where(np.arange(10) < 7, Y.argmax(1), Y.argmin(1))

MODEL = f"""// Déjà vu: a comment may hold "anything, even ( [ {{ <
!x = tensor<{BATCH}x6xf32>
!y = tensor<{BATCH}x3xf32>
func.func @main(%x: !x {{qopt.name = "features"}},
                %ids: tensor<{BATCH}x6xi64> {{qopt.name = "token_ids"}}) -> !y {{
  %f = arith.sitofp %ids : tensor<{BATCH}x6xi64> to !x
  %h = arith.addf %x, %f : !x
  %w = arith.constant {dense(WEIGHT)}
  %zero = arith.constant dense<0.0> : !y
  %y = linalg.matmul {{qopt.name = "tête"}} ins(%h, %w : !x, tensor<6x3xf32>)
      outs(%zero : !y) -> !y
  return %y : !y
}}
"""


def npy(array, version=None):
    stream = io.BytesIO()
    np.lib.format.write_array(stream, array, version)
    return stream.getvalue()


def with_header(text, data=b""):
    return b"\x93NUMPY\x01\x00" + len(text).to_bytes(2, "little") + text.encode() + data


def with_shape(shape, data=b""):
    return with_header(f"{{'descr': '<f4', 'fortran_order': False, 'shape': {shape}}}", data)


def archive(members, compression=zipfile.ZIP_STORED, zip64=False):
    stream = io.BytesIO()
    with zipfile.ZipFile(stream, "w", compression) as file:
        for name, data in members.items():
            with file.open(name, "w", force_zip64=zip64) as member:
                member.write(data)
    return stream.getvalue()


def on_windows(text, encoding="utf-8-sig"):
    return text.replace("\n", "\r\n").encode(encoding)
