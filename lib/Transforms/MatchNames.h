//===- MatchNames.h - Selects layers by name --------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_LIB_TRANSFORMS_MATCHNAMES_H
#define QOPT_LIB_TRANSFORMS_MATCHNAMES_H

#include "qopt/Model/Layers.h"

namespace mlir::qopt {

/// `name` without the `.rowsN-M` that `--qopt-split-tables` gives a piece.
StringRef getUnsplitName(StringRef name);

/// For each layer, whether its name is one of `patterns` or matches one. It
/// warns of a pattern that matches nothing, and names `option` in messages. A
/// piece of a table also answers to the name of the whole.
FailureOr<SmallVector<bool>> matchNames(ModuleOp module, ArrayRef<Layer> layers,
                                        StringRef option,
                                        ArrayRef<std::string> patterns);

} // namespace mlir::qopt

#endif // QOPT_LIB_TRANSFORMS_MATCHNAMES_H
