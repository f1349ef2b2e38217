//===- ReportPass.cpp - The pass that writes a report ---------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#include "qopt/Report/Passes.h"

#include "Support/Answer.h"
#include "Support/Errors.h"
#include "Support/Words.h"
#include "qopt/Report/Report.h"
#include "qopt/Support/OutputFile.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/FileSystem.h"
#include "llvm/Support/Path.h"

namespace mlir::qopt {
#define GEN_PASS_DEF_REPORTPASS
#include "qopt/Report/Passes.h.inc"
} // namespace mlir::qopt

using namespace mlir;
using namespace mlir::qopt;

using Printer = void (*)(const Report &, raw_ostream &);

/// Returns the printer for a format's name or extension, or null.
static Printer getPrinter(StringRef format) {
  return llvm::StringSwitch<Printer>(format.lower())
      .Cases({"text", "txt"}, printTextReport)
      .Case("json", printJSONReport)
      .Case("csv", printCSVReport)
      .Cases({"html", "htm"}, printHTMLReport)
      .Default(nullptr);
}

static Printer getPrinterOfFile(StringRef path) {
  if (path == "-")
    return printTextReport;
  return getPrinter(llvm::sys::path::extension(path).ltrim('.'));
}

static LogicalResult writeReport(ModuleOp module, StringRef output,
                                 StringRef format,
                                 std::optional<bool> histograms) {
  Printer print =
      format.empty() ? getPrinterOfFile(output) : getPrinter(format);
  if (!print && !format.empty())
    return emitError(module.getLoc())
           << "format= must be text, json, csv or html, got '" << format << "'"
           << suggestNearest(format, {"text", "json", "csv", "html"});
  if (!print)
    return emitError(module.getLoc())
           << "output= must end in .txt, .json, .csv or .html unless format= "
              "is given, got '"
           << output << "'";
  ReportOptions options;
  options.histograms = histograms.value_or(print == printHTMLReport);
  if (options.histograms && print != printHTMLReport &&
      print != printJSONReport)
    return emitError(module.getLoc(),
                     "histograms needs the format json or html");

  FailureOr<Report> report = buildReport(module, options);
  if (failed(report))
    return failure();
  for (AnalysisKind kind : report->stale)
    emitWarning(module.getLoc())
        << "the IR changed after --qopt-analyze-" << stringifyAnalysisKind(kind)
        << " ran, so the report leaves its results out";
  if (report->stalePlan)
    emitWarning(module.getLoc(), "the IR changed after planning, so the report "
                                 "leaves the plan out");
  if (llvm::Error error =
          writeFile(output, [&](raw_ostream &os) { print(*report, os); }))
    return emitError(module.getLoc(), llvm::toString(std::move(error)));
  return success();
}

llvm::Error mlir::qopt::checkReportFile(StringRef path) {
  if (!getPrinterOfFile(path))
    return makeError("a report's name must end in .txt, .json, .csv or .html, "
                     "got '{0}'",
                     path);
  // Closing a named pipe would end its reader's input.
  if (llvm::sys::fs::get_file_type(path) == llvm::sys::fs::file_type::fifo_file)
    return llvm::Error::success();
  return OutputFile::create(path).takeError();
}

LogicalResult mlir::qopt::writeReportFile(ModuleOp module, StringRef path) {
  if (llvm::Error error = checkReportFile(path))
    return emitError(module.getLoc(), llvm::toString(std::move(error)));
  return writeReport(module, path, /*format=*/"", /*histograms=*/std::nullopt);
}

namespace {
struct ReportPass : qopt::impl::ReportPassBase<ReportPass> {
  using Base::Base;

  LogicalResult initializeOptions(
      StringRef options,
      function_ref<LogicalResult(const Twine &)> onError) override {
    histograms.setValueExpectedFlag(llvm::cl::ValueOptional);
    return Pass::initializeOptions(options, onError);
  }

  void runOnOperation() override {
    std::optional<bool> wanted;
    if (failed(report(parseAnswer("histograms", histograms).moveInto(wanted),
                      getOperation().getLoc())) ||
        failed(writeReport(getOperation(), output, format, wanted)))
      signalPassFailure();
    markAllAnalysesPreserved();
  }
};
} // namespace
