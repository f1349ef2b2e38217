//===- Executable.cpp - Compiling and calling modules ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "CAPI/Job.h"
#include "CAPI/Module.h"
#include "Execution/EntryPoint.h"
#include "Execution/Runtime/Runtime.h"
#include "Support/Errors.h"
#include "Support/InputFiles.h"
#include "qopt/Execution/Compile.h"
#include "qopt/Execution/JIT.h"
#include "qopt/Support/OutputFile.h"

#include <optional>

using namespace mlir;
using namespace mlir::qopt;
using namespace mlir::qopt::capi;

struct QOptExecutable {
  /// The compiled code reads the weights where they lie.
  std::unique_ptr<QOptModule> module;
  std::unique_ptr<Executable> compiled;
  std::optional<Description> description;
};

static thread_local std::string lastError;

EvaluatorOptions capi::readOptions(const QOptCompileOptions *options) {
  EvaluatorOptions read;
  if (!options)
    return read;
  read.entry = orEmpty(options->entry);
  if (options->target)
    read.target = options->target;
  read.threads = options->threads;
  read.simulate = options->simulate;
  return read;
}

QOptExecutable *qoptModuleCompile(QOptJob *job, QOptModule *module,
                                  const QOptCompileOptions *options) {
  auto executable = std::make_unique<QOptExecutable>();
  executable->module = module->clone(job);
  if (!executable->module)
    return nullptr;
  MLIRContext &context = executable->module->context;
  {
    JobScope scope(job, context);
    EvaluatorOptions evaluator = readOptions(options);
    FailureOr<func::FuncOp> entry =
        findEntry(*executable->module->op, evaluator.entry);
    if (failed(entry))
      return nullptr;
    StringRef name = entry->getName();
    auto compiled = compileJIT(*entry, evaluator);
    if (failed(compiled) || !scope.goesOn())
      return nullptr;
    executable->compiled = std::move(*compiled);
    executable->description.emplace(name, executable->compiled->getSignature());
  }
  context.getDiagEngine().registerHandler(
      [](Diagnostic &diagnostic) { lastError = diagnostic.str(); });
  return executable.release();
}

void qoptExecutableDestroy(QOptExecutable *executable) { delete executable; }

const QOptModel *qoptExecutableDescribe(const QOptExecutable *executable) {
  return executable->description->get();
}

/// Makes `given` own `tensors` until each is released.
static void handOver(MutableArrayRef<Tensor> tensors, QOptTensor *given) {
  for (auto [i, tensor] : llvm::enumerate(tensors)) {
    given[i].data = tensor.getData();
    given[i].dtype = static_cast<int32_t>(tensor.getDType());
    given[i].rank = static_cast<int32_t>(tensor.getRank());
    llvm::copy(tensor.getShape(), given[i].shape);
    given[i].owner = new Tensor(std::move(tensor));
  }
}

bool qoptModuleReadInputs(QOptJob *job, QOptModule *module, const char *entry,
                          const char *const *paths, QOptTensor *inputs) {
  std::scoped_lock lock(module->mutex);
  JobScope scope(job, module->context);
  FailureOr<func::FuncOp> function = findEntry(*module->op, orEmpty(entry));
  if (failed(function))
    return false;
  FailureOr<Signature> signature = getSignature(*function);
  SmallVector<Tensor> tensors;
  if (failed(signature) || failed(checkRanks(*signature, function->getLoc())) ||
      !scope.check(readInputs(llvm::to_vector_of<std::string>(readList(paths)),
                              signature->arguments, tensors)))
    return false;
  handOver(tensors, inputs);
  return true;
}

static llvm::Expected<Tensor> readInput(const QOptTensor &input,
                                        const TensorSpec &spec) {
  if (input.dtype < QOPT_BOOL || input.dtype > QOPT_FLOAT64)
    return makeError("{0} is not an element type", input.dtype);
  if (input.rank < 0 || input.rank > QOPT_MAX_RANK)
    return makeError("expected a rank from 0 to {0}, but got {1}",
                     QOPT_MAX_RANK, input.rank);
  ArrayRef shape(input.shape, input.rank);
  if (llvm::any_of(shape, [](int64_t extent) { return extent < 0; }))
    return makeError("an extent is negative");
  if (!input.data && !llvm::is_contained(shape, 0))
    return makeError("the data is null");
  return convertTensor(Tensor::borrow(static_cast<DType>(input.dtype), shape,
                                      input.data ? input.data : &input),
                       spec);
}

/// Returns whether one of `inputs` lies in the memory of `result`.
static bool isReadBy(const Tensor &result, ArrayRef<QOptTensor> inputs) {
  auto start = reinterpret_cast<uintptr_t>(result.getData());
  return llvm::any_of(inputs, [&](const QOptTensor &input) {
    return reinterpret_cast<uintptr_t>(input.data) - start <
           result.getNumBytes();
  });
}

QOptStatus qoptExecutableRun(QOptExecutable *executable,
                             const QOptTensor *inputs, QOptTensor *results) {
  const Signature &signature = executable->compiled->getSignature();
  // An earlier result gives its memory to this call, unless it is fed back.
  SmallVector<QOptTensor, 4> given(inputs, inputs + signature.arguments.size());
  SmallVector<Tensor, 0> fedBack;
  for (size_t i = 0; i < signature.results.size(); ++i) {
    auto *earlier = static_cast<Tensor *>(results[i].owner);
    if (earlier && isReadBy(*earlier, given))
      fedBack.push_back(std::move(*earlier));
    qoptTensorRelease(&results[i]);
  }

  SmallVector<Tensor, 4> arguments;
  for (auto [i, spec] : llvm::enumerate(signature.arguments))
    if (llvm::Error error =
            readInput(given[i], spec).moveInto(arguments.emplace_back())) {
      lastError = toString(withContext("input " + Twine(i), std::move(error)));
      return QOPT_INVALID_INPUT;
    }
  FailureOr<SmallVector<Tensor>> tensors = executable->compiled->run(arguments);
  if (failed(tensors))
    return QOPT_CHECK_FAILED;
  handOver(*tensors, results);
  return QOPT_OK;
}

const char *qoptExecutableGetError() { return lastError.c_str(); }

void qoptTensorRelease(QOptTensor *tensor) {
  delete static_cast<Tensor *>(tensor->owner);
  *tensor = {};
}

void qoptExecutableTrim() { qoptPoolTrim(); }

bool qoptModuleExport(QOptJob *job, QOptModule *module,
                      const QOptCompileOptions *options, const char *name,
                      const char *libraryPath, const char *headerPath) {
  std::unique_ptr<QOptModule> copy = module->clone(job);
  if (!copy)
    return false;
  JobScope scope(job, copy->context);
  if (StringRef(libraryPath) == headerPath)
    return scope.check(makeError(
        "the code and the header would both go to '{0}'", libraryPath));
  EvaluatorOptions evaluator = readOptions(options);
  CompileOptions compile;
  compile.target = evaluator.target;
  compile.threads = evaluator.threads;
  compile.simulate = evaluator.simulate;
  if (name)
    compile.name = name;
  FailureOr<func::FuncOp> entry = findEntry(*copy->op, evaluator.entry);
  std::unique_ptr<OutputFile> files[2];
  return succeeded(entry) &&
         scope.check(OutputFile::create(libraryPath).moveInto(files[0])) &&
         scope.check(OutputFile::create(headerPath).moveInto(files[1])) &&
         succeeded(compileAheadOfTime(*entry, compile, files[0]->os(),
                                      files[1]->os())) &&
         scope.goesOn() && scope.check(OutputFile::commitAll(files));
}
