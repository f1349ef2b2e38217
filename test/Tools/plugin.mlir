// The plugin gives stock mlir-opt all that qopt-opt has.

// RUN: rm -rf %t && split-file %s %t && cd %t
// The samples are the f32 rows [-1, 0] and [2, 4].
// RUN: cp %S/../Transforms/Inputs/calibrate.npy x.npy
// DEFINE: %{dialect} = --load-dialect-plugin=%qopt_lib/QOptPlugin.so
// DEFINE: %{passes} = --load-pass-plugin=%qopt_lib/QOptPlugin.so

// RUN: mlir-opt %{dialect} --list-passes | grep -E '^ *--[a-z-]*qopt' > plugin.txt
// RUN: qopt-opt --list-passes | grep -E '^ *--[a-z-]*qopt' | diff -b - plugin.txt

// A pass that runs the model.
// DEFINE: %{static} = model.mlir -p 'builtin.module(qopt-quantize{activations=static data=x.npy})'
// RUN: mlir-opt %{dialect} %{static} -o static.mlir
// RUN: FileCheck %s --check-prefix=STATIC < static.mlir
// STATIC: %[[S:.*]] = arith.constant dense<0.0196078438> : tensor<f32>
// STATIC: %[[Z:.*]] = arith.constant dense<51> : tensor<i8>
// STATIC: qopt.quantize %arg0, %[[S]], %[[Z]] as <u8, affine>

// Either flag may come first, or twice, or meet a tool that has qopt.
// RUN: mlir-opt %{dialect} %{passes} %{static} | diff - static.mlir
// RUN: mlir-opt %{passes} %{dialect} %{dialect} %{static} | diff - static.mlir
// RUN: qopt-opt %{dialect} %{passes} %{static} | diff - static.mlir

// RUN: not mlir-opt static.mlir 2>&1 | FileCheck %s --check-prefix=ABSENT
// ABSENT: error: Dialect `qopt' not found

// Bytecode, the analyses, the planner and the pipelines.
// RUN: mlir-opt %{dialect} static.mlir --emit-bytecode | qopt-opt | diff - static.mlir
// DEFINE: %{pipeline} =
// DEFINE: %{same} = mlir-opt %{dialect} -p 'builtin.module(%{pipeline})' < input.mlir > plugin.mlir \
// DEFINE:   && qopt-opt -p 'builtin.module(%{pipeline})' < input.mlir | diff - plugin.mlir
// RUN: cp model.mlir input.mlir
// REDEFINE: %{pipeline} = qopt-analyze-size,qopt-analyze-speed,qopt-analyze-sensitivity{data=x.npy cache=none},qopt-report{output=report.json}
// RUN: %{same}
// REDEFINE: %{pipeline} = qopt-auto{data=x.npy eval-data=x.npy max-bytes=20 candidates=i8-symmetric-channel,f32 cache=none}
// RUN: %{same}
// RUN: cp static.mlir input.mlir
// REDEFINE: %{pipeline} = convert-qopt-to-linalg
// RUN: %{same}
// REDEFINE: %{pipeline} = qopt-cpu-pipeline{target=x86-64-v3}
// RUN: %{same}
// REDEFINE: %{pipeline} = qopt-gpu-pipeline{target=vulkan}
// RUN: %{same}

//--- model.mlir
!x = tensor<1x2xf32>
!w = tensor<2x2xf32>
func.func @main(%x: !x) -> !x {
  %w = arith.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %zero = arith.constant dense<0.0> : !x
  %y = linalg.matmul {qopt.name = "fc"} ins(%x, %w : !x, !w) outs(%zero : !x) -> !x
  return %y : !x
}
