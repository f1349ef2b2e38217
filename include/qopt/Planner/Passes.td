//===- Passes.td - Passes that plan ------------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_PLANNER_PASSES_TD
#define QOPT_PLANNER_PASSES_TD

include "qopt/Model/ModelRunner.td"

defvar QOpt_PlannerOptions = !listconcat([
  Option<"maxBytes", "max-bytes", "std::string", "",
         "The most bytes of constants, as in 80M, 64MiB, or 25% of float">,
  Option<"maxLatency", "max-latency", "std::string", "",
         "The longest time for one call, in s, ms or us">,
  Option<"maxDrop", "max-drop", "std::string", "",
         "The largest drop in the metric: absolute as 1pt, or relative as 1%">,
  Option<"metric", "metric", "std::string", "",
         "accuracy, agreement, relative_error or perplexity; by default the "
         "first that applies">,
  Option<"criteria", "criteria", "std::string", "",
         "What to make best within the budgets: speed, accuracy or size; by "
         "default accuracy if bytes or latency are limited, else size">,
  Option<"labels", "labels", "std::string", "",
         "The class of each sample or token of eval-data, or else of data">,
  Option<"evalData", "eval-data", "std::string", "",
         "The samples that check the plan; by default the last eighth of data">,
  Option<"evalLabels", "eval-labels", "std::string", "",
         "The labels of eval-data, in place of labels">,
  ListOption<"candidates", "candidates", "std::string",
             "The choices, each WEIGHTS[:ACTIVATIONS][:ALGORITHM], or default "
             "for a ladder from 2 bits to float">,
  Option<"algorithm", "algorithm", "std::string", "",
         "The algorithm of candidates that name none; gptq by default">,
  ListOption<"pins", "pin", "std::string",
             "Choices that are fixed, each GLOB=CANDIDATE">,
  ListOption<"included", "include", "std::string",
             "Plan only the layers whose names match these globs">,
  ListOption<"excluded", "exclude", "std::string",
             "Leave the layers whose names match these globs in float">,
  Option<"target", "target", "std::string", "",
         "host, which is timed, or the machine whose shipped profile to use; "
         "by default host with max-latency, else x86-64-v3">,
  Option<"profile", "profile", "std::string", "",
         "A JSON file that describes the machine">,
  Option<"threads", "threads", "int64_t", "1",
         "The number of threads that times are for, or 0 for one on each core">,
  Option<"output", "output", "std::string", "",
         "The JSON file to write the plan to, or - for the standard output">
], QOpt_ModelRunnerOptions);

def PlanPass : Pass<"qopt-plan", "::mlir::ModuleOp"> {
  let summary = "Chooses a scheme for each layer, within budgets";
  let description = [{
    Predicts the bytes, time and error of each candidate on each layer, and
    solves for the best choice within the budgets. It then quantizes a copy,
    runs it on samples that did not calibrate it, and repairs the plan until
    every budget holds. A budget that cannot be met is an error that gives the
    nearest one that can.

    The model stays in float. The plan goes to `output`, for `--qopt-quantize`,
    and its outcome stays on the module, for `--qopt-report`.
  }];
  let options = QOpt_PlannerOptions;
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::qopt::QOptDialect"
  ];
}

def AutoPass : Pass<"qopt-auto", "::mlir::ModuleOp"> {
  let summary = "Quantizes a model as well as its budgets allow";
  let description = [{
    Plans as `--qopt-plan` does, and quantizes the model by the plan. The result
    has the same bytes as that of `--qopt-quantize` with the plan and the data.
  }];
  let options = !listconcat(QOpt_PlannerOptions, [
    Option<"reportFile", "report", "std::string", "",
           "A .txt, .json, .csv or .html file for the report, or - for text on "
           "the standard output">,
    Option<"annotate", "annotate", "bool", "false",
           "Leave sizes, times and the plan's outcome on the module, for "
           "--qopt-report">
  ]);
  let dependentDialects = PlanPass.dependentDialects;
}

def SplitTablesPass : Pass<"qopt-split-tables", "::mlir::ModuleOp"> {
  let summary = "Cuts a vocabulary's table into layers of consecutive rows";
  let description = [{
    Cuts the rows of the longest embedding table into pieces, and likewise those
    of each layer that has as many, such as the output head. The model computes
    the same function from the same weights. Each piece is a layer with a name
    like `lm_head.rows0-1023`, so a plan can give the common tokens, which most
    tokenizers number first, more bits than the rare ones. Tied layers stay
    tied.

    A cut at row N applies to a table of at least 2N rows. A table that cannot
    be split gets a warning.
  }];
  let options = [
    ListOption<"at", "at", "int64_t",
               "The rows at which pieces start, ascending; by default "
               "1024,4096,16384">,
    ListOption<"included", "include", "std::string",
               "Split the layers whose names match these globs, in place of "
               "the vocabulary">
  ];
  let dependentDialects = PlanPass.dependentDialects;
}

#endif // QOPT_PLANNER_PASSES_TD
