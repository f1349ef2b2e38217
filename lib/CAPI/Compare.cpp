//===- Compare.cpp - Comparing schemes through the C API ------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Job.h"
#include "CAPI/Module.h"
#include "Support/Errors.h"
#include "Support/Words.h"
#include "qopt/Benchmark/CompareSchemes.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Transforms/Plan.h"

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::capi;

static llvm::Error readComparison(const QOptCompareOptions &given,
                                  CompareOptions &options) {
  std::optional<ActivationMode> mode =
      parseActivationMode(given.activations ? given.activations : "none");
  if (!mode)
    return makeError(
        "'activations' must be none, dynamic or static, got '{0}'{1}",
        given.activations,
        suggestNearest(given.activations, {"none", "dynamic", "static"}));
  options.candidates.clear();
  if (!given.schemes)
    options.candidates = Candidate::getDefaults(*mode);
  for (StringRef text : readList(given.schemes))
    if (llvm::Error error = Candidate::parse(text, *mode)
                                .moveInto(options.candidates.emplace_back()))
      return withContext("invalid 'schemes'", std::move(error));
  if (given.criteria)
    if (llvm::Error error =
            Criteria::parse(given.criteria).moveInto(options.criteria))
      return withContext("invalid 'criteria'", std::move(error));

  options.runner.evaluator = readOptions(&given.compile);
  options.runner.data.data = orEmpty(given.data);
  options.runner.data.labels = orEmpty(given.labels);
  options.runner.data.mask = orEmpty(given.mask);
  options.runner.data.batch = given.batch;
  options.calibrationData = orEmpty(given.calibrationData);
  if (given.iterations > 0)
    options.benchmark.iterations = given.iterations;
  return llvm::Error::success();
}

bool qoptModuleCompare(QOptJob *job, QOptModule *module,
                       const QOptCompareOptions *options) {
  std::unique_ptr<QOptModule> copy = module->clone(job);
  if (!copy)
    return false;
  JobScope scope(job, copy->context);
  CompareOptions read;
  if (!scope.check(readComparison(*options, read)))
    return false;
  SmallVector<std::unique_ptr<OutputFile>> files;
  for (const char *path :
       {options->textPath, options->jsonPath, options->csvPath})
    if (!scope.check(OutputFile::create(path ? path : "/dev/null")
                         .moveInto(files.emplace_back())))
      return false;

  FailureOr<SchemeComparison> comparison = compareSchemes(*copy->op, read);
  if (failed(comparison) || !scope.goesOn())
    return false;
  printText(*comparison, files[0]->os());
  printJSON(*comparison, files[1]->os());
  printCSV(*comparison, files[2]->os());
  return scope.check(OutputFile::commitAll(files));
}
