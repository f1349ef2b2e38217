//===- ModelRunner.td - Options for running a model --------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_MODEL_MODELRUNNER_TD
#define QOPT_MODEL_MODELRUNNER_TD

include "mlir/Pass/PassBase.td"

// The options of every pass that runs the model. Append the pass's own with
// `!listconcat`, and derive it from `ModelRunningPass` in ModelRunner.h.
defvar QOpt_ModelRunnerOptions = [
  Option<"data", "data", "std::string", "",
         "Samples: a .npy file, a .npz file, or a folder of those">,
  Option<"entry", "entry", "std::string", "",
         "The function to run; by default main, or the only public one">,
  Option<"batch", "batch", "int64_t", "0",
         "Samples per call if the function leaves that open; 32 by default">,
  Option<"resultIndex", "result", "unsigned", "0",
         "The position of the function's result to measure">,
  ListOption<"inputs", "inputs", "std::string",
             "The array of the .npz file for each argument">,
  Option<"mask", "mask", "std::string", "",
         "The argument that is zero at positions that do not count">,
  Option<"evaluator", "evaluator", "std::string", "\"host\"",
         "host, or reference for the same bytes on every CPU">,
  Option<"lower", "lower", "std::string", "",
         "A pipeline that lowers other dialects' ops before the model runs">,
  Option<"cacheFolder", "cache", "std::string", "",
         "The folder that keeps measurements and solved weights, or none; by "
         "default qopt in the user's cache folder">
];

// The options of a pass whose work can be split between machines.
defvar QOpt_ShardOptions = [
  Option<"shard", "shard", "std::string", "",
         "K/N: do only the Kth of N shares of the work, and record nothing">,
  Option<"saveShard", "save-shard", "std::string", "",
         "The file to write the results of that share to">,
  ListOption<"merge", "merge", "std::string",
             "The files of all shards, or folders of .shard files, to take the "
             "results from">
];

#endif // QOPT_MODEL_MODELRUNNER_TD
