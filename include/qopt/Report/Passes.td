//===- Passes.td - The pass that writes a report -----------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_REPORT_PASSES_TD
#define QOPT_REPORT_PASSES_TD

include "mlir/Pass/PassBase.td"

def ReportPass : Pass<"qopt-report", "::mlir::ModuleOp"> {
  let summary = "Writes what the analyses found";
  let description = [{
    Writes the verdict and the figures of each analysis that ran, for the layers,
    the ops outside them and the whole model. Each figure says whether it is
    exact, estimated or measured. The results of an analysis are left out, with
    a warning, if the IR has changed since. A file is written whole or not at
    all.
  }];
  let options = [
    Option<"output", "output", "std::string", "\"-\"",
           "A .txt, .json, .csv or .html file, or - for the standard output">,
    Option<"format", "format", "std::string", "",
           "text, json, csv or html; by default from the extension, and text "
           "for -">,
    Option<"histograms", "histograms", "std::string", "\"auto\"",
           "Whether JSON and HTML have histograms of weights and calibrated "
           "inputs: true, false, or auto for HTML only">
  ];
}

#endif // QOPT_REPORT_PASSES_TD
