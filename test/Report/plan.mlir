// The record below is made up. It becomes current by taking the fingerprint
// that an analysis gives this module.
// RUN: qopt-opt %s --qopt-analyze-size | sed -E 's/fingerprint = "old"(.*)(fingerprint = "[0-9a-f]+")/\2\1\2/' > %t.mlir
// DEFINE: %{report} = --qopt-report -o /dev/null 2>&1

// RUN: qopt-opt %t.mlir %{report} | FileCheck %s --match-full-lines
// RUN: qopt-opt %t.mlir --emit-bytecode | qopt-opt %{report} | FileCheck %s --match-full-lines
//       CHECK: The plan is within budget: 8.00x smaller, perplexity from 30.00 to 30.45
//  CHECK-NEXT: - max-bytes=15% holds: 1,000 bytes (exact) against a limit of 1,200 bytes.
//  CHECK-NEXT: - max-drop=2% holds: 0.450 (measured) against a limit of 0.600.
//  CHECK-NEXT: - The plan's KL divergence is 0.0250 on 16 held-out samples, where 0.0200 was estimated.
//  CHECK-NEXT: - That of the best uniform scheme within max-bytes, four, is an estimated 0.0500.
// CHECK-EMPTY:
//  CHECK-NEXT: Whole model Bytes Time KL KL 95% interval
//  CHECK-NEXT: exact estimated estimated measured measured
//  CHECK-NEXT: {{[- ]+}}
//  CHECK-NEXT: two 600 2.00 ms 0.900
//  CHECK-NEXT: four 1,100 3.00 ms 0.0500
//  CHECK-NEXT: eight 2,100 4.00 ms 0.00100
//  CHECK-NEXT: {{[- ]+}}
//  CHECK-NEXT: Float 8,000 5.00 ms 0.00
//  CHECK-NEXT: The plan 1,000 2.50 ms 0.0200 0.0250 0.0210 to 0.0290
// CHECK-EMPTY:
//  CHECK-NEXT: Layer Planned weights Input Algorithm Bytes Reason
//       CHECK: up i3-symmetric-channel dynamic i8-symmetric-row gptq 600 it is robust
//  CHECK-NEXT: down f32 it is excluded
//       CHECK: The plan was chosen for accuracy from 112 calibration samples; by the estimates, it is the optimum.
//  CHECK-NEXT: A note.

// RUN: qopt-opt %s %{report} | FileCheck %s --check-prefix=STALE --implicit-check-not='The plan'
// RUN: sed 's/arith.addf/arith.mulf/' %t.mlir | qopt-opt %{report} | FileCheck %s --check-prefix=STALE --implicit-check-not='The plan'
// STALE: warning: the IR changed after planning, so the report leaves the plan out
// STALE: - The IR changed after planning; the plan is left out.

// RUN: qopt-opt %s --qopt-report=format=json -o /dev/null | FileCheck %s --check-prefix=JSON --implicit-check-not='"plan":'
//      JSON: "stale": [
// JSON-NEXT: "plan"

// RUN: qopt-opt %t.mlir --qopt-strip | FileCheck %s --check-prefix=STRIPPED
// STRIPPED: module {

// RUN: sed 's/"max-drop"/"max-loss"/' %t.mlir | not qopt-opt %{report} | FileCheck %s --check-prefix=EDITED -DKEY=kind
// RUN: sed 's/bytes = 2100/bytes = -1/' %t.mlir | not qopt-opt %{report} | FileCheck %s --check-prefix=EDITED -DKEY=bytes
// RUN: sed 's/repairs/mends/' %t.mlir | not qopt-opt %{report} | FileCheck %s --check-prefix=EDITED -DKEY=repairs
// EDITED: error: invalid 'qopt.analyses': '[[KEY]]' is missing or has the wrong type

module attributes {qopt.analyses = {plan = {
  fingerprint = "old", criteria = "accuracy", applied = true, error_metric = "kl",
  calibration_samples = 112, held_out_samples = 16, gap = 0.0, repairs = 0,
  budgets = [
    {kind = "max-bytes", given = "15%", limit = 1200.0, value = 1000.0, measured = false, holds = true},
    {kind = "max-drop", given = "2%", limit = 0.6, value = 0.45, measured = true, holds = true}],
  metric = {name = "perplexity", lower_is_better = true, before = 30.0, after = 30.45, drop = {value = 0.45}},
  original = {name = "", bytes = 8000, predicted_seconds = 0.005, predicted_error = 0.0},
  chosen = {name = "", bytes = 1000, predicted_seconds = 0.0025, predicted_error = 0.02,
            measured_error = {value = 0.025, interval = {low = 0.021, high = 0.029}}},
  uniform = [
    {name = "eight", bytes = 2100, predicted_seconds = 0.004, predicted_error = 0.001},
    {name = "two", bytes = 600, predicted_seconds = 0.002, predicted_error = 0.9},
    {name = "four", bytes = 1100, predicted_seconds = 0.003, predicted_error = 0.05}],
  bytes_frontier = [], latency_frontier = [],
  layers = [
    {name = "up", weights = "i3-symmetric-channel", activations = "i8-symmetric-row",
     activation_mode = "dynamic", algorithm = "gptq", reason = "it is robust", bytes = 600},
    {name = "down", weights = "f32", activations = "none", activation_mode = "none",
     algorithm = "", reason = "it is excluded"}],
  notes = ["A note."]}}} {
  func.func @main(%x: tensor<4xf32>) -> tensor<4xf32> {
    %y = arith.addf %x, %x : tensor<4xf32>
    return %y : tensor<4xf32>
  }
}
