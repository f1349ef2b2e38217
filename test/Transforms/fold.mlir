// RUN: qopt-opt %s --qopt-fold | FileCheck %s --implicit-check-not=float_blob --implicit-check-not=@table

ml_program.global private @table(dense<[1.0, 2.0, 3.0, 7.0, 0.07]> : tensor<5xf32>) : tensor<5xf32>

// CHECK-LABEL: func @resource_behind_a_transpose
// CHECK-NEXT:    %[[S:.*]] = arith.constant dense<[0.00787401571, 0.787401556]>
// CHECK-NEXT:    %[[Q:.*]] = arith.constant dense<{{\[}}[127, 32], [127, 32]]> : tensor<2x2xi8>
// CHECK-NEXT:    qopt.dequantize %[[Q]], %[[S]]
func.func @resource_behind_a_transpose() -> tensor<2x2xf32> {
  // [[1, 100], [0.25, 25]]
  %flat = arith.constant dense_resource<float_blob> : tensor<4xf32>
  %w = tensor.expand_shape %flat [[0, 1]] output_shape [2, 2] : tensor<4xf32> into tensor<2x2xf32>
  %e = tensor.empty() : tensor<2x2xf32>
  %t = linalg.transpose ins(%w : tensor<2x2xf32>) outs(%e : tensor<2x2xf32>) permutation = [1, 0]
  %min, %max = qopt.range %t as <i8, symmetric, axis = 0> : tensor<2x2xf32> -> tensor<2xf32>
  %s = qopt.qparams %min, %max as <i8, symmetric, axis = 0> : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %q = qopt.quantize %t, %s as <i8, symmetric, axis = 0> : (tensor<2x2xf32>, tensor<2xf32>) -> tensor<2x2xi8>
  %y = qopt.dequantize %q, %s as <i8, symmetric, axis = 0> : (tensor<2x2xi8>, tensor<2xf32>) -> tensor<2x2xf32>
  return %y : tensor<2x2xf32>
}

// The codes are [1, 2, 3, 7, 7].
// CHECK-LABEL: func @global_with_a_short_block
// CHECK-NEXT:    %[[S:.*]] = arith.constant dense<[1.000000e+00, 0.00999999977]>
// CHECK-NEXT:    %[[BYTES:.*]] = arith.constant dense<[33, 115, 7]> : tensor<3xi8>
// CHECK-NEXT:    %[[Q:.*]] = qopt.unpack %[[BYTES]]
// CHECK-NEXT:    qopt.dequantize %[[Q]], %[[S]]
func.func @global_with_a_short_block() -> tensor<5xf32> {
  %w = ml_program.global_load_const @table : tensor<5xf32>
  %min, %max = qopt.range %w as <i4, symmetric, axis = 0, block = 4> : tensor<5xf32> -> tensor<2xf32>
  %s = qopt.qparams %min, %max as <i4, symmetric, axis = 0, block = 4> : (tensor<2xf32>, tensor<2xf32>) -> tensor<2xf32>
  %y = qopt.fake_quantize %w, %s as <i4, symmetric, axis = 0, block = 4> : (tensor<5xf32>, tensor<2xf32>) -> tensor<5xf32>
  return %y : tensor<5xf32>
}

// CHECK-LABEL: func @splat_of_dynamic_type
// CHECK-SAME:    {qopt.unsigned}
// CHECK-NEXT:    %[[Q:.*]] = arith.constant dense<7> : tensor<100x100xi8>
// CHECK-NEXT:    tensor.cast %[[Q]] : tensor<100x100xi8> to tensor<?x100xi8>
func.func @splat_of_dynamic_type() -> tensor<?x100xi8> {
  %w = arith.constant dense<3.0> : tensor<100x100xf16>
  %x = tensor.cast %w : tensor<100x100xf16> to tensor<?x100xf16>
  %s = arith.constant dense<0.5> : tensor<f32>
  %z = arith.constant dense<1> : tensor<i8>
  %q = qopt.quantize %x, %s, %z as <u8, affine> : (tensor<?x100xf16>, tensor<f32>, tensor<i8>) -> tensor<?x100xi8>
  return %q : tensor<?x100xi8>
}

// CHECK-LABEL: func @pack_of_transposed_codes
// CHECK-NEXT:    %[[BYTES:.*]] = arith.constant dense<{{\[}}[33, 3], [-17, 13]]>
// CHECK-NEXT:    return %[[BYTES]]
func.func @pack_of_transposed_codes() -> tensor<2x2xi8> {
  %w = arith.constant dense<[[1.0, -1.0], [2.0, -2.0], [3.0, -3.0]]> : tensor<3x2xf32>
  %s = arith.constant dense<1.0> : tensor<f32>
  %q = qopt.quantize %w, %s as <i4, symmetric> : (tensor<3x2xf32>, tensor<f32>) -> tensor<3x2xi4>
  %e = tensor.empty() : tensor<2x3xi4>
  %t = linalg.transpose ins(%q : tensor<3x2xi4>) outs(%e : tensor<2x3xi4>) permutation = [1, 0]
  %bytes = qopt.pack %t : tensor<2x3xi4> -> tensor<2x2xi8>
  return %bytes : tensor<2x2xi8>
}

// CHECK-LABEL: func @what_does_not_fold
// CHECK-COUNT-3: qopt.quantize
func.func @what_does_not_fold(%unknown: tensor<f32>) -> (tensor<2xi8>, tensor<64x2xi8>, tensor<2xi8>) {
  %w = arith.constant dense<[1.0, 2.0]> : tensor<2xf32>
  %s = arith.constant dense<1.0> : tensor<f32>
  %a = qopt.quantize %w, %unknown as <i8, symmetric> : (tensor<2xf32>, tensor<f32>) -> tensor<2xi8>
  %e = tensor.empty() : tensor<64x2xf32>
  %wide = linalg.broadcast ins(%w : tensor<2xf32>) outs(%e : tensor<64x2xf32>) dimensions = [0]
  %b = qopt.quantize %wide, %s as <i8, symmetric> : (tensor<64x2xf32>, tensor<f32>) -> tensor<64x2xi8>
  %elided = arith.constant dense_resource<__elided__> : tensor<2xf32>
  %c = qopt.quantize %elided, %s as <i8, symmetric> : (tensor<2xf32>, tensor<f32>) -> tensor<2xi8>
  return %a, %b, %c : tensor<2xi8>, tensor<64x2xi8>, tensor<2xi8>
}

// Folding these would take a terabyte, though the IR holds one value or none.
// CHECK-LABEL: func @too_large_to_expand
// CHECK:         qopt.quantize
// CHECK:         qopt.range
func.func @too_large_to_expand() -> (tensor<1000000x1000000xi8>, tensor<1000000000000xf32>) {
  %w = arith.constant dense<3.0> : tensor<1000000x1000000xf32>
  %s = arith.constant dense<0.5> : tensor<f32>
  %q = qopt.quantize %w, %s as <i8, symmetric> : (tensor<1000000x1000000xf32>, tensor<f32>) -> tensor<1000000x1000000xi8>
  %none = arith.constant dense<> : tensor<0x1000000000000xf32>
  %min, %max = qopt.range %none as <i8, symmetric, axis = 1> : tensor<0x1000000000000xf32> -> tensor<1000000000000xf32>
  return %q, %max : tensor<1000000x1000000xi8>, tensor<1000000000000xf32>
}

{-# dialect_resources: {builtin: {float_blob: "0x040000000000803F0000C8420000803E0000C841"}} #-}
