// RUN: rm -rf %t && mkdir %t

// RUN: not qopt-run %t/none.mlir 2>&1 | FileCheck %s --check-prefix=NO-MODEL
// NO-MODEL: error: cannot open '{{.*}}none.mlir': no such file or directory

// RUN: echo 'func.func @main( {' | not qopt-run - 2>&1 | FileCheck %s --check-prefix=BAD-IR
// BAD-IR: <stdin>:1:{{[0-9]+}}: error:

// RUN: not qopt-run %s --entry=negat 2>&1 | FileCheck %s --check-prefix=ENTRY
// ENTRY: error: the module has no function named 'negat'; did you mean 'negate'?

// RUN: not qopt-run %s --entry=negate 2>&1 | FileCheck %s --check-prefix=INPUTS
// RUN: not qopt-run %s --entry=negate --input=%t/x.npy 2>&1 | FileCheck %s --check-prefix=NO-INPUT
// RUN: not qopt-run %s --entry=negate --input=%t 2>&1 | FileCheck %s --check-prefix=FOLDER
// INPUTS: :[[@LINE+3]]:1: error: expected 1 input file(s), one for each argument, but got 0
// NO-INPUT: :[[@LINE+2]]:1: error: cannot open '{{.*}}x.npy': no such file or directory
// FOLDER: error: cannot open '{{.*}}': not a regular file
func.func @negate(%x: f32) -> f32 {
  %y = arith.negf %x : f32
  return %y : f32
}

// RUN: not qopt-run %s --entry=pair --output=%t/a 2>&1 | FileCheck %s --check-prefix=OUTPUTS
// OUTPUTS: error: expected 2 --output file(s), one for each result, but got 1
// RUN: not qopt-run %s --entry=pair --output=%t/a --output=%t/a 2>&1 | FileCheck %s --check-prefix=TWICE
// TWICE: error: '{{.*}}a' is given for more than one result
// RUN: not qopt-run %s --entry=pair --output=%t/a --output=%t/no/b 2>&1 | FileCheck %s --check-prefix=NO-FOLDER
// NO-FOLDER: error: cannot write '{{.*}}no/b': no such file or directory
// RUN: not qopt-run %s --entry=pair --benchmark --iterations=0 2>&1 | FileCheck %s --check-prefix=ITERATIONS
// ITERATIONS: error: expected a positive --iterations, but got 0
// RUN: not qopt-run %s --entry=pair --threads=5000 2>&1 | FileCheck %s --check-prefix=THREADS
// THREADS: error: expected 1024 threads at most, but got 5000
// RUN: not qopt-run %s --entry=pair --target=abacus 2>&1 | FileCheck %s --check-prefix=TARGET
// TARGET: error: unknown CPU target 'abacus'
// RUN: not qopt-run %s --entry=pair --target=x86_64-apple-darwin:x86-64 2>&1 | FileCheck %s --check-prefix=SYSTEM
// SYSTEM: error: expected a target for Linux on x86-64 or AArch64

// No machine can run both of these.
// RUN: not sh -c 'qopt-run %s --entry=pair --target=x86-64 && qopt-run %s --entry=pair --target=cortex-a72' 2>&1 \
// RUN:   | FileCheck %s --check-prefix=FOREIGN
// FOREIGN: error: code for {{.*}} cannot run on this
func.func @pair() -> (i32, i32) {
  %one = arith.constant 1 : i32
  return %one, %one : i32, i32
}

// RUN: not qopt-run %s --entry=unranked 2>&1 | FileCheck %s --check-prefix=TYPE
// TYPE: error: argument 0 of 'unranked' must be an integer, a float or a ranked tensor of those, but is 'tensor<*xf32>'
func.func @unranked(%x: tensor<*xf32>) {
  return
}

// RUN: not qopt-run %s --entry=deep 2>&1 | FileCheck %s --check-prefix=RANK
// RANK: error: expected arguments and results of rank 16 at most, but one has rank 17
!deep = tensor<1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1x1xf32>
func.func @deep() -> !deep {
  %x = tensor.empty() : !deep
  return %x : !deep
}

// RUN: not qopt-run %s --entry=check --output=%t/a 2>&1 | FileCheck %s --check-prefix=ASSERT
func.func @check() -> i1 {
  %false = arith.constant false
  // ASSERT: :[[@LINE+1]]:3: error: the model failed: 100%s wrong
  cf.assert %false, "100%s wrong"
  return %false : i1
}

// RUN: not qopt-run %s --entry=external 2>&1 | FileCheck %s --check-prefix=LINK
// LINK: error: cannot link the model: {{.*}}defined_nowhere
func.func private @defined_nowhere()
func.func @external() {
  call @defined_nowhere() : () -> ()
  return
}

// RUN: not qopt-run %s --entry=elided 2>&1 | FileCheck %s --check-prefix=ELIDED
// ELIDED: error: {{.*}}resource{{.*}}data
func.func @elided() -> tensor<4xf32> {
  %x = arith.constant dense_resource<__elided__> : tensor<4xf32>
  return %x : tensor<4xf32>
}

// RUN: not qopt-run %s --entry=short 2>&1 | FileCheck %s --check-prefix=SHORT
// SHORT: error: expected 16 bytes in resource 'short', but it holds 4
memref.global "private" constant @table : memref<4xf32> = dense_resource<short>
func.func @short() -> f32 {
  %i = arith.constant 3 : index
  %table = memref.get_global @table : memref<4xf32>
  %x = memref.load %table[%i] : memref<4xf32>
  return %x : f32
}

// None of the above left a file behind.
// RUN: ls -A %t | count 0

{-# dialect_resources: { builtin: { short: "0x0400000000000000" } } #-}
