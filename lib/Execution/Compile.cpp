//===- Compile.cpp - Compiling models ahead of time -----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Execution/Compile.h"

#include "Execution/CHeader.h"
#include "Execution/EntryPoint.h"
#include "Execution/Lowering.h"
#include "Support/Errors.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Bitcode/BitcodeReader.h"
#include "llvm/IR/Constants.h"
#include "llvm/IR/IRBuilder.h"
#include "llvm/Linker/Linker.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/FileUtilities.h"
#include "llvm/Support/MemoryBuffer.h"
#include "llvm/Support/Path.h"
#include "llvm/Support/Program.h"

using namespace mlir;
using namespace mlir::qopt;
using llvm::GlobalValue;

/// Code reaches its data by signed 32-bit offsets.
static constexpr uint64_t maxWeightBytes = 2'000'000'000;

alignas(4) static constexpr char runtimeBitcode[] =
#include "Execution/Runtime/Bitcode.inc"
    ;

static llvm::Error checkName(StringRef name) {
  if (!name.empty() && !llvm::isDigit(name.front()) &&
      llvm::all_of(name, [](char c) { return llvm::isAlnum(c) || c == '_'; }))
    return llvm::Error::success();
  return makeError("expected a C identifier as the name, but got '{0}'", name);
}

/// Defines the weights as plain bytes, which LLVM copies without looking.
static llvm::Error embedWeights(LoweredModel &model) {
  uint64_t total = 0;
  for (const Weight &weight : model.weights)
    total += weight.bytes.getNumBytes();
  if (total > maxWeightBytes)
    return makeError("the weights take {0} bytes, over the limit of {1} for a "
                     "compiled model",
                     total, maxWeightBytes);
  for (const Weight &weight : model.weights) {
    llvm::GlobalVariable *declared =
        model.module->getNamedGlobal(weight.symbol);
    if (!declared)
      continue;
    llvm::Constant *bytes = llvm::ConstantDataArray::getString(
        *model.context, {weight.bytes.getData(), weight.bytes.getNumBytes()},
        /*AddNull=*/false);
    declared->replaceInitializer(bytes);
    declared->setLinkage(GlobalValue::InternalLinkage);
    declared->setAlignment(llvm::Align(64));
  }
  return llvm::Error::success();
}

/// Defines `qoptModel`, the `QOptModel` that describes `signature`.
static void addDescription(llvm::Module &module, StringRef name,
                           const Signature &signature) {
  llvm::IRBuilder<> builder(module.getContext());
  auto define = [&](llvm::Constant *value, StringRef symbol = "") {
    return new llvm::GlobalVariable(module, value->getType(),
                                    /*isConstant=*/true,
                                    symbol.empty()
                                        ? GlobalValue::PrivateLinkage
                                        : GlobalValue::ExternalLinkage,
                                    value, symbol);
  };
  auto defineString = [&](StringRef text) {
    return define(
        llvm::ConstantDataArray::getString(module.getContext(), text));
  };
  auto defineSpecs = [&](ArrayRef<TensorSpec> specs) {
    SmallVector<llvm::Constant *> entries;
    for (const QOptTensorSpec &spec : describeForC(specs))
      entries.push_back(llvm::ConstantStruct::getAnon(
          {defineString(spec.name), builder.getInt32(spec.dtype),
           builder.getInt32(spec.bits), builder.getInt32(spec.rank),
           llvm::ConstantDataArray::get(module.getContext(),
                                        ArrayRef(spec.shape))}));
    return define(llvm::ConstantStruct::getAnon(module.getContext(), entries));
  };
  define(
      llvm::ConstantStruct::getAnon(
          {builder.getInt32(QOPT_ABI_VERSION),
           builder.getInt32(signature.arguments.size()),
           builder.getInt32(signature.results.size()), defineString(name),
           defineSpecs(signature.arguments), defineSpecs(signature.results)}),
      "qoptModel");
}

/// Adds the runtime to `module`, and exports only the functions of the header,
/// so that several models can be linked into one program.
static llvm::Error addRuntime(llvm::Module &module, const Backend &backend,
                              const CompileOptions &options) {
  auto runtime = llvm::parseBitcodeFile(
      {{runtimeBitcode, sizeof(runtimeBitcode) - 1}, "runtime"},
      module.getContext());
  if (!runtime)
    return runtime.takeError();
  backend.adopt(**runtime);
  if (llvm::Linker::linkModules(module, std::move(*runtime)))
    return makeError("a symbol of the model clashes with one of the runtime");

  // A loader that knows no name starts from this alias.
  if (options.kind == OutputKind::Shared)
    llvm::GlobalAlias::create("qoptDescribe",
                              module.getFunction("qoptLibrary_describe"));
  for (llvm::GlobalObject &object : module.global_objects()) {
    StringRef symbol = object.getName();
    if (symbol.consume_front("qoptLibrary"))
      object.setName(options.name + symbol.str());
    else if (!object.isDeclaration() && object.hasExternalLinkage())
      object.setLinkage(GlobalValue::InternalLinkage);
  }
  // The code generator refers to these by name.
  module.getFunction("qoptFloatToBFloat")->setName("__truncsfbf2");
  module.getFunction("qoptDoubleToBFloat")->setName("__truncdfbf2");
  return llvm::Error::success();
}

static llvm::Expected<std::string> findLinker(StringRef chosen) {
  if (!chosen.empty()) {
    if (auto path = llvm::sys::findProgramByName(chosen))
      return *path;
    return makeError("cannot find the linker '{0}'", chosen);
  }
  if (auto path = llvm::sys::findProgramByName("clang", {QOPT_LLVM_TOOLS_DIR}))
    return *path;
  for (StringRef name : {"clang", "cc"})
    if (auto path = llvm::sys::findProgramByName(name))
      return *path;
  return makeError("a shared library is linked by clang or cc, but neither is "
                   "installed; name a C compiler with --linker");
}

namespace {
/// A temporary file that is removed with this object.
struct ScratchFile {
  llvm::Error create(StringRef suffix) {
    if (std::error_code code =
            llvm::sys::fs::createTemporaryFile("qopt", suffix, path))
      return makeError("cannot create a temporary file: {0}", describe(code));
    remover.setFile(path);
    return llvm::Error::success();
  }

  SmallString<128> path;
  llvm::FileRemover remover;
};
} // namespace

static llvm::Error linkShared(StringRef object, const llvm::Triple &triple,
                              bool usesOpenMP, const CompileOptions &options,
                              raw_ostream &os) {
  llvm::Expected<std::string> linker = findLinker(options.linker);
  if (!linker)
    return linker.takeError();
  ScratchFile input, output, log;
  for (auto [file, suffix] : {std::pair(&input, "o"), std::pair(&output, "so"),
                              std::pair(&log, "log")})
    if (llvm::Error error = file->create(suffix))
      return error;
  if (llvm::Error error =
          writeFile(input.path, [&](raw_ostream &file) { file << object; }))
    return error;

  SmallVector<StringRef> command = {*linker, "-shared",   input.path,   "-lm",
                                    "-o",    output.path, "-Wl,-z,defs"};
  std::string target = "--target=" + triple.str();
  if (llvm::sys::path::filename(*linker).starts_with("clang")) {
    command.push_back(target);
    if (llvm::sys::fs::can_execute(QOPT_LLVM_TOOLS_DIR "/ld.lld"))
      command.push_back("--ld-path=" QOPT_LLVM_TOOLS_DIR "/ld.lld");
  }
  if (usesOpenMP)
    command.append({"-L" QOPT_LLVM_LIBRARY_DIR, "-lomp"});
  std::string message;
  int status = llvm::sys::ExecuteAndWait(
      *linker, command, std::nullopt, {"", log.path.str(), log.path.str()},
      /*SecondsToWait=*/0, /*MemoryLimit=*/0, &message);
  auto contents = llvm::MemoryBuffer::getFile(status ? log.path : output.path);
  if (status != 0 || !contents)
    return makeError("linking with '{0}' failed: {1}{2}", *linker, message,
                     contents ? (*contents)->getBuffer().trim() : "");
  os << (*contents)->getBuffer();
  return llvm::Error::success();
}

static llvm::Error writeCode(LoweredModel &model, const Backend &backend,
                             const CompileOptions &options, raw_ostream &os) {
  if (llvm::Error error = embedWeights(model))
    return error;
  addDescription(*model.module, options.name, model.entries.front().signature);
  if (llvm::Error error = addRuntime(*model.module, backend, options))
    return error;
  SmallVector<char, 0> code =
      backend.emit(*model.module, options.kind == OutputKind::Assembly
                                      ? llvm::CodeGenFileType::AssemblyFile
                                      : llvm::CodeGenFileType::ObjectFile);
  StringRef bytes(code.data(), code.size());
  if (options.kind == OutputKind::Shared)
    return linkShared(bytes, backend.getTriple(), model.usesOpenMP(), options,
                      os);
  os << bytes;
  return llvm::Error::success();
}

LogicalResult qopt::compileAheadOfTime(func::FuncOp entry,
                                       const CompileOptions &options,
                                       raw_ostream &code, raw_ostream &header) {
  Location location = entry.getLoc();
  llvm::Expected<Backend> backend = Backend::create(options.target);
  if (failed(report(backend ? checkName(options.name) : backend.takeError(),
                    location)))
    return failure();
  EvaluatorOptions lowering;
  lowering.target = options.target;
  lowering.threads = options.threads;
  lowering.simulate = options.simulate;
  FailureOr<LoweredModel> model = lowerModel(entry, lowering, *backend);
  if (failed(model))
    return failure();
  writeCHeader(options.name, model->entries.front().signature, header);
  return report(writeCode(*model, *backend, options, code), location);
}
