//===- JIT.cpp - Running models in this process ---------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Execution/JIT.h"

#include "Execution/EntryPoint.h"
#include "Execution/Lowering.h"
#include "Execution/Runtime/Runtime.h"
#include "Support/Errors.h"
#include "mlir/IR/BuiltinDialect.h"
#include "qopt/Execution/GPU.h"
#include "qopt/Support/Job.h"
#include "qopt/Target/GPUTarget.h"
#include "llvm/ExecutionEngine/Orc/AbsoluteSymbols.h"
#include "llvm/ExecutionEngine/Orc/ExecutionUtils.h"
#include "llvm/ExecutionEngine/Orc/LLJIT.h"
#include "llvm/Support/DynamicLibrary.h"
#include "llvm/Support/SmallVectorMemoryBuffer.h"

#include <dlfcn.h>

using namespace mlir;
using namespace mlir::qopt;
namespace orc = llvm::orc;

/// Loads OpenMP for good, since its threads outlive any one model. Its symbols
/// stay local: the process may hold another OpenMP library, as PyTorch does.
static llvm::Expected<llvm::sys::DynamicLibrary> loadOpenMP() {
  for (const char *path : {QOPT_LLVM_LIBRARY_DIR "/libomp.so.5", "libomp.so.5",
                           QOPT_LLVM_LIBRARY_DIR "/libomp.so"})
    if (void *handle = dlopen(path, RTLD_LAZY | RTLD_LOCAL))
      return llvm::sys::DynamicLibrary(handle);
  return makeError("running on several threads needs LLVM's OpenMP library "
                   "(Debian's libomp-22-dev): {0}",
                   dlerror());
}

/// Returns the addresses of the weights and of our runtime.
static orc::SymbolMap getImports(orc::LLJIT &jit, ArrayRef<Weight> weights) {
  orc::SymbolMap symbols;
  auto bind = [&](StringRef name, auto *address) {
    symbols[jit.mangleAndIntern(name)] = {orc::ExecutorAddr::fromPtr(address),
                                          llvm::JITSymbolFlags::Exported};
  };
  for (const Weight &weight : weights)
    bind(weight.symbol, weight.bytes.getData());
  bind("qoptAllocate", qoptAllocate);
  bind("qoptAllocateAligned", qoptAllocateAligned);
  bind("qoptPoolRelease", qoptPoolRelease);
  bind("qoptCopyMemRef", qoptCopyMemRef);
  bind("qoptFail", qoptFail);
  bind("__truncsfbf2", qoptFloatToBFloat);
  bind("__truncdfbf2", qoptDoubleToBFloat);
  return symbols;
}

namespace {
/// The code and weights that the functions of one module share.
class LoadedModule {
public:
  explicit LoadedModule(LoweredModel &lowered)
      : weights(std::move(lowered.weights)), checks(std::move(lowered.checks)) {
  }
  LoadedModule(const LoadedModule &) = delete;
  LoadedModule &operator=(const LoadedModule &) = delete;
  ~LoadedModule() { qoptPoolTrim(); }

  llvm::Error load(SmallVector<char, 0> object,
                   llvm::sys::DynamicLibrary openMP) {
    codeBytes = static_cast<int64_t>(object.size());
    if (llvm::Error error = orc::LLJITBuilder()
                                .setPlatformSetUp(orc::setUpInactivePlatform)
                                .create()
                                .moveInto(jit))
      return error;
    // The cause of a failed lookup goes to this handler, not to the caller.
    jit->getExecutionSession().setErrorReporter([this](llvm::Error error) {
      linkError = llvm::toString(std::move(error));
    });
    if (llvm::Error error = jit->getMainJITDylib().define(
            orc::absoluteSymbols(getImports(*jit, weights))))
      return error;
    if (openMP.isValid())
      jit->getMainJITDylib().addGenerator(
          std::make_unique<orc::DynamicLibrarySearchGenerator>(
              openMP, jit->getDataLayout().getGlobalPrefix()));
    return jit->addObjectFile(std::make_unique<llvm::SmallVectorMemoryBuffer>(
        std::move(object), /*RequiresNullTerminator=*/false));
  }

  llvm::Expected<QOptEntry> lookup(StringRef symbol) {
    llvm::Expected<orc::ExecutorAddr> address = jit->lookup(symbol);
    if (address)
      return address->toPtr<QOptEntry>();
    std::string message = llvm::toString(address.takeError());
    return makeError("cannot link the model: {0}",
                     linkError.empty() ? message : linkError);
  }

  MemoryUse getMemoryUse() const {
    MemoryUse use;
    use.code = codeBytes;
    for (const Weight &weight : weights)
      use.weights += static_cast<int64_t>(weight.bytes.getNumBytes());
    return use;
  }

  Location getCheck(int32_t site) const { return checks[site]; }

private:
  std::vector<Weight> weights;
  std::vector<Location> checks;
  int64_t codeBytes = 0;
  std::string linkError;
  std::unique_ptr<orc::LLJIT> jit;
};

class JITExecutable : public Executable {
public:
  JITExecutable(std::shared_ptr<const LoadedModule> module,
                LoweredEntry &lowered, QOptEntry entry)
      : module(std::move(module)), signature(std::move(lowered.signature)),
        location(lowered.location),
        inputSpecs(describeForC(signature.arguments)),
        resultSpecs(describeForC(signature.results)), entry(entry) {}

  const Signature &getSignature() const override { return signature; }

  FailureOr<SmallVector<Tensor>> run(ArrayRef<Tensor> inputs) override {
    if (failed(report(checkCancelled(), location)))
      return failure();
    if (inputs.size() != inputSpecs.size())
      return emitError(location) << "expected " << inputSpecs.size()
                                 << " input(s), but got " << inputs.size();
    SmallVector<Tensor> converted;
    SmallVector<QOptTensor, 4> arguments(inputs.size());
    for (auto [i, spec] : llvm::enumerate(signature.arguments)) {
      const Tensor *input = &inputs[i];
      if (input->getDType() != spec.dtype ||
          !spec.matchesShape(input->getShape())) {
        llvm::Expected<Tensor> tensor = convertTensor(*input, spec);
        if (!tensor)
          return emitError(location)
                 << "input " << i << ": " << llvm::toString(tensor.takeError());
        input = &converted.emplace_back(std::move(*tensor));
      }
      arguments[i].data = input->getData();
      arguments[i].dtype = inputSpecs[i].dtype;
      arguments[i].rank = inputSpecs[i].rank;
      llvm::copy(input->getShape(), arguments[i].shape);
    }
    return call(arguments);
  }

  FailureOr<MemoryUse> measureMemory(ArrayRef<Tensor> inputs,
                                     Location) override {
    qoptPoolTrim();
    size_t before = qoptPoolResetPeak();
    // The second call finds idle buffers, as every later one would.
    if (failed(run(inputs)) || failed(run(inputs)))
      return failure();
    MemoryUse use = module->getMemoryUse();
    use.buffers = static_cast<int64_t>(qoptPoolGetPeak() - before);
    return use;
  }

private:
  FailureOr<SmallVector<Tensor>> call(ArrayRef<QOptTensor> arguments) const {
    QOptModel model = {QOPT_ABI_VERSION,
                       static_cast<int32_t>(inputSpecs.size()),
                       static_cast<int32_t>(resultSpecs.size()),
                       "",
                       inputSpecs.data(),
                       resultSpecs.data()};
    SmallVector<QOptTensor, 4> returned(resultSpecs.size());
    if (qoptCall(&model, entry, arguments.data(), returned.data()) != QOPT_OK) {
      int32_t site = qoptGetErrorSite();
      return emitError(site < 0 ? location : module->getCheck(site))
             << "the model failed: " << StringRef(qoptGetError()).str();
    }
    SmallVector<Tensor> results;
    for (const QOptTensor &result : returned)
      results.emplace_back(
          static_cast<DType>(result.dtype), ArrayRef(result.shape, result.rank),
          std::shared_ptr<char>(
              static_cast<char *>(result.data),
              [owner = result.owner](char *) { qoptPoolRelease(owner); }));
    return results;
  }

  std::shared_ptr<const LoadedModule> module;
  Signature signature;
  Location location;
  std::vector<QOptTensorSpec> inputSpecs;
  std::vector<QOptTensorSpec> resultSpecs;
  QOptEntry entry;
};
} // namespace

/// Gives each entry a device of its own, and all but the last a copy of the
/// module.
static FailureOr<Executables> loadAllOnGPU(ArrayRef<func::FuncOp> entries,
                                           StringRef target) {
  Executables executables;
  for (func::FuncOp entry : entries) {
    OwningOpRef<ModuleOp> copy;
    if (entry != entries.back()) {
      copy = entry->getParentOfType<ModuleOp>().clone();
      entry = copy->lookupSymbol<func::FuncOp>(entry.getName());
    }
    FailureOr<std::unique_ptr<Executable>> loaded = loadOnGPU(entry, target);
    if (failed(loaded))
      return failure();
    executables.push_back(std::move(*loaded));
  }
  return executables;
}

static FailureOr<Executables> compileEntries(ArrayRef<func::FuncOp> entries,
                                             const EvaluatorOptions &options) {
  if (GPUTarget::isGPUName(options.target))
    return loadAllOnGPU(entries, options.target);
  Location location = entries.front()->getLoc();
  llvm::Expected<Backend> backend = Backend::create(options.target);
  if (failed(report(backend ? backend->getTarget().verifyRunsOnHost()
                            : backend.takeError(),
                    location)))
    return failure();
  FailureOr<LoweredModel> lowered = lowerModel(entries, options, *backend);
  llvm::sys::DynamicLibrary openMP;
  if (failed(lowered) || failed(report(checkCancelled(), location)) ||
      (lowered->usesOpenMP() &&
       failed(report(loadOpenMP().moveInto(openMP), location))))
    return failure();
  auto module = std::make_shared<LoadedModule>(*lowered);
  if (failed(
          report(module->load(backend->emit(*lowered->module,
                                            llvm::CodeGenFileType::ObjectFile),
                              openMP),
                 location)))
    return failure();
  Executables executables;
  for (LoweredEntry &entry : lowered->entries) {
    llvm::Expected<QOptEntry> address = module->lookup(entry.symbol);
    if (!address)
      return report(address.takeError(), location);
    executables.push_back(
        std::make_unique<JITExecutable>(module, entry, *address));
  }
  return executables;
}

FailureOr<std::unique_ptr<Executable>>
qopt::compileJIT(func::FuncOp entry, const EvaluatorOptions &options) {
  FailureOr<Executables> compiled = compileEntries(entry, options);
  if (failed(compiled))
    return failure();
  return std::move(compiled->front());
}

namespace {
struct JITEvaluator : EvaluatorInterface {
  using EvaluatorInterface::EvaluatorInterface;

  FailureOr<Executables>
  compile(ArrayRef<func::FuncOp> entries,
          const EvaluatorOptions &options) const override {
    return compileEntries(entries, options);
  }
};
} // namespace

void qopt::registerJITEvaluator(DialectRegistry &registry) {
  registry.addExtension(+[](MLIRContext *, BuiltinDialect *dialect) {
    dialect->addInterfaces<JITEvaluator>();
  });
}
