//===- SizePass.td - The size analysis as a pass -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ANALYSIS_SIZEPASS_TD
#define QOPT_ANALYSIS_SIZEPASS_TD

include "qopt/Analysis/PassOptions.td"

def AnalyzeSizePass : Pass<"qopt-analyze-size", "::mlir::ModuleOp"> {
  let summary = "Counts the bytes of layers, qopt ops and functions";
  let description = [{
    Sets `qopt.size`. A quantized layer is counted as the IR holds it. A float
    layer is counted as `--qopt-quantize` would leave it with the same
    `weights` and `activations`. Dynamic arguments need `shapes` or `data` for
    qopt ops outside layers, and for the memory of activations.
  }];
  let options = !listconcat([QOpt_WeightsOption, QOpt_PlanOption],
                            QOpt_ActivationOptions, [
    Option<"activationStorage", "activation-storage", "std::string", "",
           "Count every float activation as held in this scheme">,
    QOpt_ShapesOption,
    Option<"data", "data", "std::string", "",
           "Samples whose largest batch gives the shapes">,
    Option<"entry", "entry", "std::string", "",
           "The function that takes the data; by default main">,
    Option<"batch", "batch", "int64_t", "0",
           "Samples per call if the function leaves that open; 32 by default">,
    ListOption<"inputs", "inputs", "std::string",
               "The array of the .npz file for each argument">,
    Option<"baseline", "baseline", "std::string", "",
           "The scheme to state the reduction against, in place of float">,
    // Text, since a printed pipeline would round a double to seven digits.
    Option<"minReduction", "min-reduction", "std::string", "",
           "Fail unless the model is this many times smaller">,
    Option<"zstd", "zstd", "bool", "false",
           "Measure the quantized bytes under zstd">,
    Option<"zstdLevel", "zstd-level", "std::string", "",
           "Measure them at this level, from 1 to 19; zstd alone means 3">,
    Option<"target", "target", "std::string", "",
           "Measure what this CPU target adds by rearranging weights">,
    Option<"parameters", "parameters", "std::string", "",
           "Count this many f32 weights, such as 7G, in place of a model">,
    Option<"rowLength", "row-length", "int64_t", "0",
           "The weights in each output channel of those parameters">,
    Option<"activationCount", "activation-count", "std::string", "",
           "The activations that are live at once beside those parameters">
  ]);
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::qopt::QOptDialect"
  ];
}

#endif // QOPT_ANALYSIS_SIZEPASS_TD
