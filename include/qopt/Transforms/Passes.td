//===- Passes.td - Passes that quantize --------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_TRANSFORMS_PASSES_TD
#define QOPT_TRANSFORMS_PASSES_TD

include "qopt/Model/ModelRunner.td"

def FoldPass : Pass<"qopt-fold", "::mlir::ModuleOp"> {
  let summary = "Evaluate range, qparams, quantize and pack on constants";
  let description = [{
    Replaces these ops by their results, whatever the size of the constants,
    and erases the float constants that are no longer used. It reads `dense`
    and `dense_resource` constants and immutable globals, in place, through
    transposes and reshapes. Codes and zero points narrower than a byte are
    stored packed. A `qopt.fake_quantize` of a constant becomes a
    `qopt.dequantize` of its codes. A per-tensor `qopt.range` of an observer
    that has statistics becomes the range that its method chooses from them.

    `qopt.dequantize` and `qopt.unpack` are never evaluated, nor is the
    quantization of a broadcast, whose codes would outgrow the constant.
  }];
  let dependentDialects = ["::mlir::qopt::QOptDialect"];
}

def CalibratePass : Pass<"qopt-calibrate", "::mlir::ModuleOp"> {
  let summary = "Run the model and record the statistics of activations";
  let description = [{
    Puts a `qopt.observe` on the input of each matmul and convolution layer,
    runs the model on `data`, and records what every observer saw, including
    those that the IR already had. New statistics are merged into old ones. They
    serve any method and scheme of `--qopt-quantize="activations=static"`.
  }];
  let options = !listconcat(QOpt_ModelRunnerOptions, [
    ListOption<"load", "load", "std::string",
               "JSON tables of statistics to merge in, before any run">,
    Option<"save", "save", "std::string", "",
           "The file to write all statistics to, as a JSON table">,
    Option<"reset", "reset", "bool", "false",
           "Discard the statistics in the IR, instead of merging into them">
  ], QOpt_ShardOptions);
  let dependentDialects = ["::mlir::qopt::QOptDialect"];
}

def QuantizePass : Pass<"qopt-quantize", "::mlir::ModuleOp"> {
  let summary = "Quantize the weights and activations of layers";
  let description = [{
    Replaces the weight of each matmul, convolution and embedding lookup by its
    codes and a `qopt.dequantize`, and if asked puts `qopt.quantize` and
    `qopt.dequantize` on its input. The layer stays a float op, so the IR is its
    own simulation; the CPU pipeline turns it into integer code. A layer that
    is left in float gets a remark that says why.

    An `algorithm` other than `rtn` first runs the float model on `data`, and
    chooses codes that keep each layer's output close on those samples.

    With `plan`, the other options apply where the plan is silent.
  }];
  let options = !listconcat([
    Option<"weights", "weights", "std::string", "",
           "The scheme word or QScheme name for weights; by default "
           "i8-symmetric-channel, or with a plan mixed_precision">,
    Option<"algorithm", "algorithm", "std::string", "\"rtn\"",
           "How codes are chosen, as steps joined by '+': awq or smoothquant; "
           "rtn, scale_search or gptq; bias_correction. All but rtn need data">,
    Option<"plan", "plan", "std::string", "",
           "A JSON file that gives layers their own schemes">,
    Option<"activations", "activations", "std::string", "\"none\"",
           "none, dynamic (scales at run time) or static (from calibration)">,
    Option<"activationScheme", "activation-scheme", "std::string", "",
           "The word for activations; by default u8-affine-tensor if static, "
           "and i8-symmetric-row, or in the weight's blocks, if dynamic">,
    Option<"method", "method", "std::string", "",
           "How ranges are chosen: for activations if they are static, else "
           "for weights">,
    ListOption<"included", "include", "std::string",
               "Quantize only the layers whose names match these globs">,
    ListOption<"excluded", "exclude", "std::string",
               "Leave the layers whose names match these globs as they are">,
    Option<"foldBatchNorm", "fold-batch-norm", "bool", "true",
           "Fold batch normalization into the layer before it">
  ], QOpt_ModelRunnerOptions);
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::qopt::QOptDialect"
  ];
}

def RaiseQDQPass : Pass<"qopt-raise-qdq", "::mlir::ModuleOp"> {
  let summary = "Turn a model that was quantized elsewhere into qopt's layers";
  let description = [{
    Replaces each `linalg.generic` that spells out a quantize or a dequantize,
    as torch-mlir does for PT2E and ONNX QDQ models, by `qopt.quantize` or
    `qopt.dequantize`, and evaluates i32 biases. It then moves the pads and
    views between a dequantize and a layer out of the way, so that the layer has
    the form that `--qopt-quantize` gives it. All of this is exact.

    An op such as `linalg.quantized_matmul` whose sums are scaled to floats
    takes that form too, and its result changes by the roundings of f32.

    One remark counts what was raised. Arithmetic that resembles these ops but
    could give other bits is left alone, with a remark that says why.
  }];
  let dependentDialects = [
    "::mlir::linalg::LinalgDialect",
    "::mlir::qopt::QOptDialect"
  ];
}

def StripPass : Pass<"qopt-strip", "::mlir::ModuleOp"> {
  let summary = "Remove observers and the annotations of analyses";
  let description = [{
    What the model computes does not change, and layers keep their names.
  }];
}

#endif // QOPT_TRANSFORMS_PASSES_TD
