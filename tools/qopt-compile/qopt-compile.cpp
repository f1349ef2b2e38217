//===- qopt-compile.cpp - Compiles a model for deployment -----------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "ModelTool.h"
#include "Support/Errors.h"
#include "qopt/Execution/Compile.h"
#include "qopt/Execution/GPU.h"
#include "qopt/Support/OutputFile.h"
#include "qopt/Target/GPUTarget.h"
#include "llvm/ADT/StringExtras.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/JSON.h"
#include "llvm/Support/Path.h"

using namespace mlir;
using namespace mlir::qopt;
namespace cl = llvm::cl;

namespace {
/// Unlike LLVM's parser, names the nearest value when it refuses one.
struct KindParser : cl::parser<OutputKind> {
  using parser::parser;

  bool parse(cl::Option &option, StringRef flag, StringRef text,
             OutputKind &kind) {
    SmallVector<std::string> names;
    for (unsigned i : llvm::seq(getNumOptions()))
      names.push_back(getOption(i).str());
    if (llvm::is_contained(names, text))
      return parser::parse(option, flag, text, kind);
    return option.error("unknown kind '" + text + "'" + suggest(text, names));
  }
};

class CompileTool : public ModelTool {
public:
  CompileTool() : ModelTool(/*defaultThreads=*/1) {
    target.setDescription("host (the default), reference, [TRIPLE:]CPU, or a "
                          "GPU such as sm_90, gfx942 or vulkan");
  }

private:
  LogicalResult run(func::FuncOp function) override {
    return GPUTarget::isGPUName(target) ? runForGPU(function)
                                        : runForCPU(function);
  }

  LogicalResult runForCPU(func::FuncOp function) {
    Location location = function.getLoc();
    std::string headerPath = getHeaderPath();
    if (headerPath == output && writesToFile())
      return emitError(location)
             << "the code and the header would both go to '" << output << "'";
    if (failed(createFiles({output, headerPath}, location)))
      return failure();

    CompileOptions options;
    options.target = target;
    options.threads = threads;
    options.simulate = simulate;
    options.kind = kind;
    options.name = name.getNumOccurrences() ? name : getDefaultName();
    options.linker = linker;
    if (failed(compileAheadOfTime(function, options, files[0]->os(),
                                  files[1]->os())))
      return failure();
    return report(OutputFile::commitAll(files), location);
  }

  LogicalResult runForGPU(func::FuncOp function) {
    Location location = function.getLoc();
    std::string jsonPath = getPathBeside("json");
    std::string constantsPath = getPathBeside("constants.bin");
    if (failed(checkGPUFlags(location)) ||
        failed(createFiles({output, jsonPath, constantsPath}, location)))
      return failure();
    FailureOr<LaunchProgram> program =
        compileForGPU(function, target, /*oneModule=*/true);
    if (failed(program))
      return failure();
    for (LaunchProgram::Module &module : program->modules) {
      module.file = llvm::sys::path::filename(output);
      files[0]->os() << module.code;
    }
    program->printJSON(llvm::sys::path::filename(constantsPath),
                       files[1]->os());
    program->writeConstants(files[2]->os());
    return report(OutputFile::commitAll(files), location);
  }

  LogicalResult checkGPUFlags(Location location) const {
    for (const cl::Option *flag : std::initializer_list<const cl::Option *>{
             &header, &name, &linker, &threads, &simulate})
      if (flag->getNumOccurrences())
        return emitError(location)
               << "--" << flag->ArgStr << " does not apply to a GPU";
    // SPIR-V is both the assembly and the object code of Vulkan.
    bool isSPIRV = StringRef(target).starts_with("vulkan");
    if (kind.getNumOccurrences() && kind != OutputKind::Assembly &&
        !(isSPIRV && kind == OutputKind::Object))
      return emitError(location) << "expected --emit=asm for " << target;
    if (writesToFile() && getPathBeside("json") == output)
      return emitError(location)
             << "the code and its description would both go to '" << output
             << "'";
    if (!llvm::json::isUTF8(llvm::sys::path::filename(output)))
      return emitError(location, "expected an output name in UTF-8, since the "
                                 "JSON description holds it");
    return success();
  }

  LogicalResult createFiles(ArrayRef<std::string> paths, Location location) {
    for (const std::string &path : paths) {
      if (path != "-" && llvm::sys::fs::is_regular_file(path) &&
          llvm::sys::fs::equivalent(path, model))
        return emitError(location)
               << "the output '" << path << "' would replace the model";
      if (failed(report(OutputFile::create(path).moveInto(files.emplace_back()),
                        location)))
        return failure();
    }
    return success();
  }

  /// The output with another extension, or nowhere if it is not a file.
  std::string getPathBeside(StringRef extension) const {
    if (!writesToFile())
      return "/dev/null";
    SmallString<128> path(output);
    llvm::sys::path::replace_extension(path, extension);
    return path.str().str();
  }

  bool writesToFile() const {
    return output != "-" && (!llvm::sys::fs::exists(output) ||
                             llvm::sys::fs::is_regular_file(output));
  }

  std::string getHeaderPath() const {
    if (!header.empty())
      return header;
    return kind == OutputKind::Assembly ? "/dev/null" : getPathBeside("h");
  }

  /// Makes a C identifier of the output's name: libmy-net.so gives my_net.
  std::string getDefaultName() const {
    StringRef stem = llvm::sys::path::filename(output).split('.').first;
    if (kind == OutputKind::Shared)
      stem.consume_front("lib");
    if (!writesToFile() || stem.empty())
      return "model";
    std::string identifier = llvm::isDigit(stem.front()) ? "model_" : "";
    for (char c : stem)
      identifier += llvm::isAlnum(c) ? c : '_';
    return identifier;
  }

  std::vector<std::unique_ptr<OutputFile>> files;

  cl::opt<std::string> output{"o", cl::Required, cl::value_desc("file"),
                              cl::cat(category), cl::desc("Where to write")};
  cl::opt<OutputKind, false, KindParser> kind{
      "emit", cl::init(OutputKind::Shared), cl::cat(category),
      cl::desc("What to write"),
      cl::values(
          clEnumValN(OutputKind::Shared, "shared",
                     "A shared library (the default for a CPU)"),
          clEnumValN(OutputKind::Object, "object", "An object file"),
          clEnumValN(OutputKind::Assembly, "asm",
                     "Assembly, PTX or SPIR-V (the default for a GPU)"))};
  cl::opt<std::string> header{
      "header", cl::value_desc("file"), cl::cat(category),
      cl::desc("Where to write the C header (default: beside the binary)")};
  cl::opt<std::string> name{
      "name", cl::value_desc("prefix"), cl::cat(category),
      cl::desc("The prefix of the C functions (default: the output's name)")};
  cl::opt<std::string> linker{
      "linker", cl::value_desc("program"), cl::cat(category),
      cl::desc("The C compiler that links a shared library (default: clang)")};
};
} // namespace

int main(int argc, char **argv) {
  return CompileTool().main(
      argc, argv, "Compiles a function of an MLIR model for a CPU or a GPU\n");
}
