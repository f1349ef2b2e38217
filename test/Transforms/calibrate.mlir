// RUN: rm -rf %t && split-file %s %t && cd %t
// The samples are the f32 rows [-1, 0] and [2, 4].
// RUN: cp %S/Inputs/calibrate.npy x.npy

// RUN: qopt-opt model.mlir --qopt-calibrate=data=x.npy --emit-bytecode -o calibrated.mlirbc 2>&1 | FileCheck %s --check-prefix=LOOP
// LOOP: warning: 'repeated' is not calibrated: it is in a loop or a branch

// RUN: qopt-opt calibrated.mlirbc --canonicalize --cse | FileCheck %s
// CHECK: %[[X:.*]] = qopt.observe %arg0 "fc" {statistics = #qopt.statistics<count = 4, non_finite = 0, min = -1.000000e+00, max = 4.000000e+00, abs_sum = 7.000000e+00, batches = 2,
// CHECK-NEXT: linalg.matmul {qopt.name = "fc"} ins(%[[X]],

// RUN: qopt-opt calibrated.mlirbc --qopt-quantize=activations=static 2>&1 | FileCheck %s --check-prefix=STATIC
// STATIC: remark: layer 'repeated' keeps float activations: its input has no statistics
// STATIC: %[[X:.*]] = qopt.observe %arg0 "fc"
// STATIC: %[[S:.*]] = arith.constant dense<0.0196078438> : tensor<f32>
// STATIC: %[[Z:.*]] = arith.constant dense<51> : tensor<i8>
// STATIC: qopt.quantize %[[X]], %[[S]], %[[Z]] as <u8, affine>

// RUN: qopt-opt model.mlir -o plain.mlir
// RUN: qopt-opt calibrated.mlirbc --qopt-strip | diff - plain.mlir

// RUN: not qopt-opt model.mlir --qopt-calibrate 2>&1 | FileCheck %s --check-prefix=NO-DATA
// NO-DATA: error: running the model needs samples

// RUN: qopt-opt calibrated.mlirbc --qopt-calibrate=save=table.json -o /dev/null
// RUN: FileCheck %s --check-prefix=TABLE < table.json
// TABLE:      "version": 1,
// TABLE:      "name": "fc",
// TABLE-NEXT: "count": 4,

// DEFINE: %{load} = table.json > bad.json && not qopt-opt model.mlir --qopt-calibrate=load=bad.json 2>&1 | FileCheck %s --check-prefix

// RUN: sed 's/"version": 1/"version": 2/' %{load}=VERSION
// VERSION: error: cannot load statistics from 'bad.json': it has version 2, and this qopt reads up to 1

// RUN: sed 's/"fc"/"fd"/' %{load}=NAME
// NAME: the model has no layer or observer 'fd'; did you mean 'fc'?

// RUN: sed 's/"min": -1/"min": "low"/' %{load}=TYPE
// TYPE: expected number at observers[0].min

// RUN: sed 's/"count": 4/"count": 5/' %{load}=COUNT
// COUNT: observer 'fc': histogram must hold the 5 counted values, got 4

// RUN: head -n 5 %{load}=TRUNCATED
// TRUNCATED: not valid JSON

// RUN: not qopt-opt model.mlir --qopt-calibrate=load=none.json 2>&1 | FileCheck %s --check-prefix=MISSING
// MISSING: cannot load statistics from 'none.json': no such file or directory

//--- model.mlir
!x = tensor<1x2xf32>
!w = tensor<2x2xf32>
func.func @main(%x: !x) -> !x {
  %c0 = arith.constant 0 : index
  %c1 = arith.constant 1 : index
  %c3 = arith.constant 3 : index
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %zero = arith.constant dense<0.0> : !x
  %y = linalg.matmul {qopt.name = "fc"} ins(%x, %w : !x, !w) outs(%zero : !x) -> !x
  %z = scf.for %i = %c0 to %c3 step %c1 iter_args(%h = %y) -> !x {
    %next = linalg.matmul {qopt.name = "repeated"} ins(%h, %w : !x, !w) outs(%zero : !x) -> !x
    scf.yield %next : !x
  }
  return %z : !x
}
