// RUN: rm -rf %t && mkdir %t && cd %t
// The samples are the f32 rows [-1, 0] and [2, 4].
// RUN: cp %S/../Transforms/Inputs/calibrate.npy x.npy
// DEFINE: %{common} = data=x.npy cache=none metric=relative_error algorithm=rtn candidates=i8-symmetric-tensor,f16,f32

// A weight takes 20, 32 or 64 bytes.
// RUN: qopt-opt %s --qopt-plan='%{common} max-bytes=84 pin=up=f32 output=-' | FileCheck %s --check-prefix=PLAN
// PLAN: {"name": "up", "weights": "f32", {{.*}}"reason": "it is pinned"}
// PLAN: {"name": "down", "weights": "i8-symmetric-tensor", {{.*}}"reason": "no choice is smaller; f16 would cost 12 B to remove {{.*}}% of the error"}
// PLAN: func.func @main
// PLAN-NOT: qopt.dequantize

// RUN: qopt-opt %s --qopt-auto='%{common} max-bytes=50%% output=plan.json' -o auto.mlir
// RUN: FileCheck %s --check-prefix=HALF < auto.mlir
// HALF-COUNT-2: qopt.widen
// RUN: qopt-opt %s --qopt-quantize='plan=plan.json' | diff - auto.mlir

// RUN: not qopt-opt %s --qopt-auto='%{common} max-bytes=39 output=no.json report=no.html' -o no.mlir 2>&1 | FileCheck %s --check-prefix=BYTES
// BYTES: error: max-bytes=39 cannot be met: the smallest plan takes 40 B, which is 31.{{[23]}}% of the float model; the nearest budget that can is max-bytes=40
// RUN: ls | not grep no

// RUN: not qopt-opt auto.mlir --qopt-plan=data=x.npy 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: error: planning needs the float model, but layer 'up' is already quantized

// RUN: echo | not qopt-opt --qopt-plan=data=x.npy 2>&1 | FileCheck %s --check-prefix=EMPTY
// EMPTY: error: nothing to plan

// RUN: not qopt-opt %s --qopt-plan 2>&1 | FileCheck %s --check-prefix=DATA
// DATA: error: planning needs samples; give data=FILE
// RUN: not qopt-opt %s --qopt-plan=max-bytes=80m 2>&1 | FileCheck %s --check-prefix=UNIT
// UNIT: error: max-bytes= must be bytes, such as {{.*}}, got '80m'
// RUN: not qopt-opt %s --qopt-plan=max-latency=20 2>&1 | FileCheck %s --check-prefix=TIME
// TIME: error: max-latency= must be a time in s, ms or us
// RUN: not qopt-opt %s --qopt-plan=max-drop=0.01 2>&1 | FileCheck %s --check-prefix=DROP
// DROP: error: max-drop= must be points
// RUN: not qopt-opt %s --qopt-plan=criteria=cost 2>&1 | FileCheck %s --check-prefix=CRITERIA
// CRITERIA: error: criteria= must be speed, accuracy or size, got 'cost'
// RUN: not qopt-opt %s --qopt-plan=pin=up 2>&1 | FileCheck %s --check-prefix=PIN
// PIN: error: pin= takes GLOB=CANDIDATE
// RUN: not qopt-opt %s --qopt-plan=threads=-1 2>&1 | FileCheck %s --check-prefix=THREADS
// THREADS: error: threads= must be 0 or more
// RUN: not qopt-opt %s --qopt-plan=eval-labels=y.npy 2>&1 | FileCheck %s --check-prefix=LABELS
// LABELS: error: eval-labels= needs eval-data=
// RUN: not qopt-opt %s --qopt-plan='data=x.npy metric=bleu' 2>&1 | FileCheck %s --check-prefix=METRIC
// METRIC: error: metric= must be accuracy, agreement, relative_error or perplexity, got 'bleu'
// RUN: not qopt-opt %s --qopt-plan='data=x.npy eval-data=./x.npy metric=perplexity' 2>&1 | FileCheck %s --check-prefix=PERPLEXITY
// PERPLEXITY: warning: eval-data= is the calibration data
// PERPLEXITY: error: metric=perplexity needs labels=

// Paths are checked before the data is even opened.
// RUN: not qopt-opt %s --qopt-auto='data=absent.npy output=nowhere/plan.json' 2>&1 | FileCheck %s --check-prefix=PATH
// RUN: not qopt-opt %s --qopt-auto='data=absent.npy report=nowhere/report.html' 2>&1 | FileCheck %s --check-prefix=PATH
// PATH: error: {{.*}}nowhere/
// RUN: not qopt-opt %s --qopt-auto='data=absent.npy output=./a.json report=a.json' 2>&1 | FileCheck %s --check-prefix=SAME
// SAME: error: 'a.json' is given for more than one output

func.func @main(%x: tensor<1x2xf32>) -> tensor<1x2xf32> {
  %up = arith.constant dense<[[0.11, -0.72, 0.33, 0.94, -0.55, 0.16, 0.87, -0.28],
                              [0.69, 0.41, -0.93, 0.22, 0.58, -0.37, 0.05, 0.76]]> : tensor<2x8xf32>
  %down = arith.constant dense<[[0.31, -0.12], [0.83, 0.44], [-0.65, 0.26], [0.17, 0.98],
                                [0.59, -0.71], [-0.23, 0.34], [0.45, 0.06], [0.77, -0.88]]> : tensor<8x2xf32>
  %zero = arith.constant 0.0 : f32
  %wide = tensor.splat %zero : tensor<1x8xf32>
  %narrow = tensor.splat %zero : tensor<1x2xf32>
  %h = linalg.matmul {qopt.name = "up"} ins(%x, %up : tensor<1x2xf32>, tensor<2x8xf32>)
                                        outs(%wide : tensor<1x8xf32>) -> tensor<1x8xf32>
  %y = linalg.matmul {qopt.name = "down"} ins(%h, %down : tensor<1x8xf32>, tensor<8x2xf32>)
                                          outs(%narrow : tensor<1x2xf32>) -> tensor<1x2xf32>
  return %y : tensor<1x2xf32>
}
