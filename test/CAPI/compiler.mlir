// RUN: rm -rf %t && mkdir %t && cd %t
// RUN: %cc -std=c99 -Wall -Wextra -Werror -pedantic -I%qopt_src/include %S/Inputs/compiler.c \
// RUN:   -L%qopt_lib -lQOptC -Wl,-rpath,%qopt_lib -o client
// RUN: ./client %s %S/Inputs/samples.npy | FileCheck %s
// RUN: ls -A | FileCheck %s --check-prefix=FILES --implicit-check-not={{.}}
// RUN: qopt-opt quantized.mlirbc | FileCheck %s --check-prefix=IR

// FILES: client
// FILES: quantized.mlirbc
// IR: qopt.dequantize

// The library exports what the header declares, and nothing else.
// RUN: llvm-nm -Dj --defined-only %qopt_lib/libQOptC.so | sed 's/@@QOPT_1$//' | sort > exported
// RUN: grep -o 'qopt[A-Za-z]*(' %qopt_src/include/qopt-c/Compiler.h | tr -d '(' | sort > declared
// RUN: diff declared exported

// CHECK:      layer 'a "b", c=d', input 'x'
// CHECK-NEXT: severity 3 at '': cannot open 'absent.mlir'
// CHECK-NEXT: severity 3 at 'text:2:3': custom op 'what' is unknown
// CHECK-NEXT: no function named 'mian'; did you mean 'main'?
// CHECK-NEXT: there is no pass named 'qopt-absent'
// CHECK-NEXT: option 'a' of qopt-quantize: there is no such option
// CHECK-NEXT: option 'include' of qopt-quantize: ''"' must not have both kinds of quotation mark
// CHECK-NEXT: invalid pipeline
// CHECK:      invalid pipeline: {{.*}}unbalanced parentheses

// CHECK:      task 0: calibrating of 3
// CHECK-NEXT: task 0 ends
// CHECK-NEXT: the work was cancelled
// CHECK-NEXT: the work was cancelled
// CHECK-NEXT: task 0: calibrating of 3
// CHECK-NEXT: task 0 ends

// The scale of each column is 1, so 1.3 rounds to 1 and -2.7 to -3.
// CHECK-NEXT: input 0: expected shape [?, 2], but got [2, 1]
// 127^3 - 3 * 3 * 127
// CHECK-NEXT: cubed: 2047240
// CHECK-NEXT: 2x2: 127 -3 1 127

func.func @main(%x: tensor<?x2xf32> {qopt.name = "x"}) -> tensor<?x2xf32> {
  %w = arith.constant dense_resource<w> : tensor<2x2xf32>
  %zero = arith.constant 0.0 : f32
  %init = linalg.fill ins(%zero : f32) outs(%x : tensor<?x2xf32>) -> tensor<?x2xf32>
  %y = linalg.matmul {qopt.name = "a \"b\", c=d"} ins(%x, %w : tensor<?x2xf32>, tensor<2x2xf32>)
      outs(%init : tensor<?x2xf32>) -> tensor<?x2xf32>
  return %y : tensor<?x2xf32>
}

// [[127, -2.7], [1.3, 127]]
{-# dialect_resources: {builtin: {w: "0x040000000000FE42CDCC2CC06666A63F0000FE42"}} #-}
