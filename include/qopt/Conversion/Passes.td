//===- Passes.td - Conversion passes -----------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CONVERSION_PASSES_TD
#define QOPT_CONVERSION_PASSES_TD

include "qopt/Model/ModelRunner.td"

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
    checked by `cf.assert`. Observers and annotations are removed. A matmul or
    convolution of two dequantized integer operands becomes an integer linalg
    op, whose exact sums are scaled in f32.

    With `integer-only`, everything between the arguments and the results is
    computed in integers, and a float op that would remain is an error.

    Of qopt's names, only builtin attributes on function signatures remain:
    `qopt.name`, `qopt.unsigned`, `qopt.scale` and `qopt.zero_point`.
  }];
  let options = [
    Option<"simulate", "simulate", "bool", "false",
           "Keep layers as float ops between quantize and dequantize">,
    Option<"integerOnly", "integer-only", "bool", "false",
           "Leave no float op between the arguments and the results">,
    Option<"integerSignatures", "integer-signatures", "bool", "false",
           "With integer-only, make float arguments and results integers too">
  ];
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::math::MathDialect",
    "::mlir::tensor::TensorDialect"
  ];
}

def QuantizeIntermediatesPass
    : Pass<"qopt-quantize-intermediates", "::mlir::ModuleOp"> {
  let summary = "Calibrate and quantize the values between layers";
  let description = [{
    Prepares a model whose weights are quantized for
    `--convert-qopt-to-linalg=integer-only`. It runs the model on `data`, and
    puts a `qopt.quantize` and a `qopt.dequantize` on each of these that has
    none: arguments, results, and the inputs of contractions, of sums, of
    activation functions other than clamps, and of adds and products of two
    tensors. The IR stays its own simulation.
  }];
  let options = !listconcat([
    Option<"activationScheme", "activation-scheme", "std::string",
           "\"i8-affine-tensor\"",
           "The word for these values, which may name a method">
  ], QOpt_ModelRunnerOptions);
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::qopt::QOptDialect"
  ];
}

#endif // QOPT_CONVERSION_PASSES_TD
