//===- Digest.h - A checksum of bytes ---------------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_SUPPORT_DIGEST_H
#define QOPT_LIB_SUPPORT_DIGEST_H

#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/BLAKE3.h"

#include <string>

namespace mlir::qopt {

/// Returns 16 bytes of the BLAKE3 hash of `bytes`, in lower-case hex. Stored
/// files hold it, so it must not change.
inline std::string getDigest(llvm::StringRef bytes) {
  return llvm::toHex(llvm::BLAKE3::hash<16>(llvm::arrayRefFromStringRef(bytes)),
                     /*LowerCase=*/true);
}

} // namespace mlir::qopt

#endif // QOPT_LIB_SUPPORT_DIGEST_H
