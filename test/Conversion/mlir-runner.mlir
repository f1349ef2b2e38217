// Stock mlir-opt and mlir-runner compute the integer forms of a quantized convolution.

// DEFINE: %{run} = mlir-opt --one-shot-bufferize=bufferize-function-boundaries \
// DEFINE:   --convert-linalg-to-loops --convert-vector-to-scf --expand-strided-metadata --lower-affine \
// DEFINE:   --convert-scf-to-cf --convert-vector-to-llvm --convert-to-llvm --reconcile-unrealized-casts \
// DEFINE:   | mlir-runner --entry-point-result=void --shared-libs=%llvm_lib/libmlir_c_runner_utils.so

// RUN: split-file %s %t
// RUN: qopt-opt %t/layer.mlir --convert-qopt-to-linalg -o %t/mixed.mlir
// RUN: FileCheck %s --check-prefix=IR --input-file=%t/mixed.mlir
// RUN: qopt-opt %t/layer.mlir --convert-qopt-to-linalg=integer-only -o %t/integer.mlir
// RUN: FileCheck %s --check-prefix=IR --input-file=%t/integer.mlir

// IR: tensor.pad
// IR: tensor<1x1x2xi8> to tensor<1x1x4xi8>
// IR: linalg.conv_1d_ncw_fcw
// IR-SAME: vendor.tile = 4
// IR-SAME: tensor<1x1x4xi8>, tensor<2x1x3xi8>) outs(%{{.*}} : tensor<1x2x2xi32>)

// RUN: qopt-opt %t/layer.mlir --convert-qopt-to-linalg=simulate -o %t/float.mlir
// RUN: FileCheck %s --check-prefix=FLOAT --input-file=%t/float.mlir
// RUN: qopt-opt %t/layer.mlir --qopt-cpu-pipeline="target=reference stop-after=select" \
// RUN:   | FileCheck %s --check-prefix=FLOAT
// FLOAT: linalg.conv_1d_ncw_fcw {{.*}} tensor<1x1x4xf32>, tensor<2x1x3xf32>)

// The input is [0, 255, 4, 0] with its padding, the weights are [127, 127, -1] and [1, -2, 0.5],
// and the biases 0.5 and -1. `join` puts the caller into the module.
// DEFINE: %{join} = sed -e '/^module {$/r %t/main.mlir'
// RUN: %{join} %t/float.mlir | %{run} | FileCheck %s --match-full-lines
// RUN: %{join} %t/mixed.mlir | %{run} | FileCheck %s --match-full-lines
// RUN: %{join} %t/integer.mlir | %{run} | FileCheck %s --match-full-lines
// CHECK: ( 32381.5, 32893.5, -509, 246 )

//--- layer.mlir
func.func @layer(%x: tensor<1x1x2xf32>) -> tensor<1x2x2xf32> {
  %scale = arith.constant dense<1.0> : tensor<f32>
  %zp = arith.constant dense<0> : tensor<i8>
  %seen = qopt.fake_quantize %x, %scale, %zp as <u8, affine>
      : (tensor<1x1x2xf32>, tensor<f32>, tensor<i8>) -> tensor<1x1x2xf32>
  %padded = tensor.pad %seen low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%n: index, %c: index, %w: index):
    %zero = arith.constant 0.0 : f32
    tensor.yield %zero : f32
  } : tensor<1x1x2xf32> to tensor<1x1x4xf32>
  %codes = arith.constant dense<[[[127, 127, -1]], [[2, -4, 1]]]> : tensor<2x1x3xi8>
  %scales = arith.constant dense<[1.0, 0.5]> : tensor<2xf32>
  %w = qopt.dequantize %codes, %scales as <i8, symmetric, axis = 0>
      : (tensor<2x1x3xi8>, tensor<2xf32>) -> tensor<2x1x3xf32>
  %bias = arith.constant dense<[[[0.5, 0.5], [-1.0, -1.0]]]> : tensor<1x2x2xf32>
  %y = linalg.conv_1d_ncw_fcw {vendor.tile = 4} ins(%padded, %w : tensor<1x1x4xf32>, tensor<2x1x3xf32>)
      outs(%bias : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  return %y : tensor<1x2x2xf32>
}

//--- main.mlir
func.func @main() {
  %x = arith.constant dense<[[[300.0, 4.25]]]> : tensor<1x1x2xf32>
  %y = call @layer(%x) : (tensor<1x1x2xf32>) -> tensor<1x2x2xf32>
  %flat = tensor.collapse_shape %y [[0, 1, 2]] : tensor<1x2x2xf32> into tensor<4xf32>
  %c0 = arith.constant 0 : index
  %zero = arith.constant 0.0 : f32
  %all = vector.transfer_read %flat[%c0], %zero {in_bounds = [true]} : tensor<4xf32>, vector<4xf32>
  vector.print %all : vector<4xf32>
  return
}
