//===- Passes.td - Conversion passes -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_PASSES_TD
#define QOPT_CONVERSION_PASSES_TD

include "mlir/Pass/PassBase.td"

def ConvertQuantToQOpt : Pass<"convert-quant-to-qopt", "::mlir::ModuleOp"> {
  let summary = "Convert upstream's quant dialect to qopt";
  let description = [{
    `quant.qcast` and `quant.dcast` of per-tensor, per-axis and sub-channel
    types become `qopt.quantize` and `qopt.dequantize`, which round to nearest
    and saturate. Scalars, and types that no scheme describes, get the same
    formulas in `arith`. The types become their storage integers, also in
    signatures and regions; ops of other dialects keep theirs behind
    `quant.scast`.
  }];
  let options = [
    Option<"rounding", "rounding", "std::string", "\"half_even\"",
           "Where ties go: half_even or half_away">
  ];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::qopt::QOptDialect",
    "::mlir::quant::QuantDialect"
  ];
}

def ConvertQOptToQuant : Pass<"convert-qopt-to-quant", "::mlir::ModuleOp"> {
  let summary = "Convert qopt to upstream's quant dialect";
  let description = [{
    Ops with integer elements and constant scales become `quant.qcast` and
    `quant.dcast`, with `quant.scast` where their codes meet other ops. Each op
    that upstream cannot express gets an error that says why.
  }];
  let options = [
    Option<"partial", "partial", "bool", "false",
           "Keep what upstream cannot express, with a remark">
  ];
  let dependentDialects = [
    "::mlir::arith::ArithDialect",
    "::mlir::quant::QuantDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def ConvertQOptToLinalg : Pass<"convert-qopt-to-linalg", "::mlir::ModuleOp"> {
  let summary = "Lower the qopt dialect to linalg on tensors";
  let description = [{
    The portable lowering. Each op becomes `linalg.generic` ops over `arith`
    and `math`, with the exact numerics of the dialect; dynamic extents are
    checked by `cf.assert`. Observers and annotations are removed, and layers
    stay float ops between the lowered quantize and dequantize.

    Of qopt's names, only two builtin attributes on function signatures remain:
    `qopt.name` on arguments and `qopt.unsigned` on results.
  }];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

#endif // QOPT_CONVERSION_PASSES_TD
