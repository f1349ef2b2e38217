//===- SensitivityPass.td - The sensitivity analysis as a pass -*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_ANALYSIS_SENSITIVITYPASS_TD
#define QOPT_ANALYSIS_SENSITIVITYPASS_TD

include "qopt/Analysis/PassOptions.td"

def AnalyzeSensitivityPass
    : Pass<"qopt-analyze-sensitivity", "::mlir::ModuleOp"> {
  let summary = "Finds what quantizing each layer costs in quality";
  let description = [{
    Sets `qopt.sensitivity`. With `data`, it runs the model in float, then with
    each layer quantized alone, and with all of them. Without, it gives the
    error of each weight. Quantized layers are compared with the float model in
    `reference`.

    Scores of any depth are ranked. Measured scores are also held against
    thresholds, which recommend a scheme for each layer; `save-plan` writes the
    recommendations for `--qopt-quantize`.
  }];
  let options = !listconcat([QOpt_WeightsOption, QOpt_PlanOption],
                            QOpt_ActivationOptions, [
    Option<"labels", "labels", "std::string", "",
           "The class of each sample or token: a file, or an array of the data">,
    Option<"depth", "depth", "std::string", "",
           "analytic, weights, calibration or measured; by default the deepest "
           "possible">,
    Option<"metric", "metric", "std::string", "",
           "accuracy, agreement or relative_error; by default the first that "
           "applies">,
    Option<"reference", "reference", "std::string", "",
           "The float model that the quantized layers came from">,
    ListOption<"schemes", "schemes", "std::string",
               "Further weight schemes to score every layer under">,
    Option<"preset", "preset", "std::string", "",
           "The thresholds by name: default, conservative or aggressive">,
    ListOption<"thresholds", "thresholds", "std::string",
               "Your own thresholds: high sensitivity, keep in float, "
               "aggressive, and the largest drop in percent">,
    Option<"savePlan", "save-plan", "std::string", "",
           "The file to write the recommendations to, as a plan">,
    Option<"verify", "verify", "std::string", "\"auto\"",
           "Whether to measure each recommendation at its own scheme: true, "
           "false, or auto to do so when the plan is saved">,
    ListOption<"extraMetrics", "extra-metrics", "std::string",
               "Your own figures for the model comparison, each as "
               "NAME=BEFORE:AFTER, or NAME=BEFORE:AFTER:lower for a loss">,
    Option<"efficiency", "efficiency", "std::string", "",
           "Changes to the efficiency score, as in size=0.4,size-divisor=4">,
    Option<"maxMemory", "max-memory", "std::string", "",
           "About the most bytes of activations to hold; 1GiB by default">
  ], QOpt_ModelRunnerOptions, QOpt_ShardOptions);
  let dependentDialects = ["::mlir::qopt::QOptDialect"];
}

#endif // QOPT_ANALYSIS_SENSITIVITYPASS_TD
