// Each function makes an input with an outlier channel, by a constant 64.
// test_rescaling.py checks the values of the same functions.

// RUN: qopt-opt %s --qopt-quantize='activations=dynamic algorithm=smoothquant data=%S/Inputs/rescale.npy exclude=float_* cache=none' \
// RUN:   2> %t.err | FileCheck %s --implicit-check-not=linalg.generic
// RUN: FileCheck %s --check-prefix=REMARK < %t.err

!x = tensor<2x4xf32>
!w = tensor<4x2xf32>
!y = tensor<2x2xf32>

//===----------------------------------------------------------------------===//
// Folds: the 64 is divided, and no multiply appears.
//===----------------------------------------------------------------------===//

// CHECK-LABEL: func.func private @gain_and_bias
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @gain_and_bias(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %bias_row = arith.constant dense<[64.0, 0.5, 0.0, -1.0]> : tensor<4xf32>
  %bias = linalg.broadcast ins(%bias_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %n = linalg.add ins(%h, %bias : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.7, -0.5], [0.8, -0.7], [-0.9, 0.5], [-0.4, 0.7]]> : !w
  %y = linalg.matmul {qopt.name = "gain_and_bias"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// Both layers take the same scales, though one reads through reshapes.
// CHECK-LABEL: func.func private @shared_input
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @shared_input(%x: !x) -> (!y, !y) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.6, -0.4], [-0.9, 0.8], [-0.8, -0.4], [-0.5, -0.9]]> : !w
  %y = linalg.matmul {qopt.name = "query"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  %tall = tensor.expand_shape %h [[0], [1, 2]] output_shape [2, 2, 2] : !x into tensor<2x2x2xf32>
  %back = tensor.collapse_shape %tall [[0], [1, 2]] : tensor<2x2x2xf32> into !x
  %wk = arith.constant dense<[[0.6, 0.8], [0.6, 0.4], [0.3, -0.4], [0.4, 0.8]]> : !w
  %k = linalg.matmul {qopt.name = "key"} ins(%back, %wk : !x, !w) outs(%zero : !y) -> !y
  return %y, %k : !y, !y
}

// CHECK-LABEL: func.func private @layer_and_relu
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @layer_and_relu(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %none = arith.constant dense<0.0> : !x
  %bias_row = arith.constant dense<[64.0, 0.5, 1.0, 1.5]> : tensor<4xf32>
  %bias = linalg.broadcast ins(%bias_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %wp = arith.constant dense<[[64.0, 0.6, 0.7, 0.7], [70.0, -0.5, -0.9, 0.7], [-80.0, 0.7, -0.8, -0.8], [50.0, -0.3, 0.9, 0.3]]> : tensor<4x4xf32>
  %p = linalg.matmul {qopt.name = "float_relu"} ins(%x, %wp : !x, tensor<4x4xf32>) outs(%bias : !x) -> !x
  %h = linalg.max ins(%p, %none : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.9, -0.6], [-0.3, 0.6], [0.9, -0.3], [-0.6, 0.7]]> : !w
  %y = linalg.matmul {qopt.name = "layer_and_relu"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// Only one factor of the product is linear.
// CHECK-LABEL: func.func private @gated_product
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @gated_product(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %none = arith.constant dense<0.0> : !x
  %wp = arith.constant dense<[[64.0, -0.3, 0.3, -0.3], [-40.0, 0.5, 0.4, -0.9], [50.0, 0.4, 0.6, 0.9], [80.0, -0.7, 0.6, -0.5]]> : tensor<4x4xf32>
  %p = linalg.matmul {qopt.name = "float_up"} ins(%x, %wp : !x, tensor<4x4xf32>) outs(%none : !x) -> !x
  %gate = linalg.tanh ins(%x : !x) outs(%e : !x) -> !x
  %h = linalg.mul ins(%gate, %p : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.5, 0.7], [0.3, 0.7], [0.3, 0.7], [-0.3, 0.6]]> : !w
  %y = linalg.matmul {qopt.name = "gated_product"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @transposed
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @transposed(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %et = tensor.empty() : tensor<4x2xf32>
  %t = linalg.transpose ins(%h : !x) outs(%et : tensor<4x2xf32>) permutation = [1, 0]
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.8, 0.7, 0.8, 0.3], [-0.8, -0.5, 0.8, 0.5]]> : !x
  %y = linalg.matmul {qopt.name = "transposed"} ins(%w, %t : !x, tensor<4x2xf32>) outs(%zero : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @disjoint_slices
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @disjoint_slices(%x: !x) -> (!y, !x) {
  %none = arith.constant dense<0.0> : tensor<2x8xf32>
  %wp = arith.constant dense<[[0.4, 0.4, 0.9, 0.9, 64.0, 0.3, -0.7, -0.5], [-0.8, 0.4, 0.4, 0.8, -30.0, 0.5, -0.6, -0.3], [0.8, -0.7, 0.5, -0.9, -30.0, -0.5, -0.9, 0.5], [-0.9, 0.7, -0.6, 0.7, 60.0, 0.8, 0.5, 0.7]]> : tensor<4x8xf32>
  %p = linalg.matmul {qopt.name = "float_disjoint_slices"} ins(%x, %wp : !x, tensor<4x8xf32>) outs(%none : tensor<2x8xf32>) -> tensor<2x8xf32>
  %other = tensor.extract_slice %p[0, 0] [2, 4] [1, 1] : tensor<2x8xf32> to !x
  %h = tensor.extract_slice %p[0, 4] [2, 4] [1, 1] : tensor<2x8xf32> to !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.3, 0.4], [-0.3, 0.9], [0.7, -0.3], [0.9, 0.7]]> : !w
  %y = linalg.matmul {qopt.name = "disjoint_slices"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %other : !y, !x
}

// CHECK-LABEL: func.func private @pad_and_pool
// CHECK-NOT: 6.400000e+01
// CHECK: return
func.func private @pad_and_pool(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %image = tensor.expand_shape %h [[0, 1], [2]] output_shape [1, 2, 4] : !x into tensor<1x2x4xf32>
  %padding = arith.constant 0.0 : f32
  %padded = tensor.pad %image low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %padding : f32
  } : tensor<1x2x4xf32> to tensor<1x4x4xf32>
  %window = tensor.empty() : tensor<2xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<1x3x4xf32>
  %pooled = linalg.pooling_nwc_max ins(%padded, %window : tensor<1x4x4xf32>, tensor<2xf32>) outs(%lowest : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  %zero = arith.constant dense<0.0> : tensor<1x2x2xf32>
  %w = arith.constant dense<[[[0.4, -0.9], [0.3, -0.3], [-0.9, -0.6], [-0.3, 0.8]], [[-0.4, 0.4], [-0.7, 0.3], [-0.5, -0.5], [0.9, -0.5]]]> : tensor<2x4x2xf32>
  %c = linalg.conv_1d_nwc_wcf {qopt.name = "pad_and_pool"} ins(%pooled, %w : tensor<1x3x4xf32>, tensor<2x4x2xf32>) outs(%zero : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  %y = tensor.collapse_shape %c [[0, 1], [2]] : tensor<1x2x2xf32> into !y
  return %y : !y
}

// The other user keeps the old constant.
// CHECK-LABEL: func.func private @shared_gain
// CHECK: %[[OLD:.*]] = arith.constant dense<[6.400000e+01,
// CHECK: %[[GAIN:.*]] = linalg.broadcast ins(%[[OLD]] :
// CHECK-NOT: %[[GAIN]] :
// CHECK: linalg.add ins(%{{.*}}, %[[GAIN]] :
func.func private @shared_gain(%x: !x) -> (!y, !x) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %other = linalg.add ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.4, -0.7], [-0.4, -0.9], [0.9, -0.9], [-0.6, 0.3]]> : !w
  %y = linalg.matmul {qopt.name = "shared_gain"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %other : !y, !x
}

//===----------------------------------------------------------------------===//
// Refusals: the 64 stays, and a multiply divides the input.
//===----------------------------------------------------------------------===//

// CHECK-LABEL: func.func private @other_user
// CHECK: 6.400000e+01
// CHECK: %[[H:.*]] = linalg.mul
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
// CHECK: return %{{.*}}, %[[H]] :
func.func private @other_user(%x: !x) -> (!y, !x) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.4, 0.7], [0.3, 0.5], [-0.9, -0.9], [-0.3, -0.3]]> : !w
  %y = linalg.matmul {qopt.name = "other_user"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %h : !y, !x
}

// CHECK-LABEL: func.func private @other_user_upstream
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @other_user_upstream(%x: !x) -> (!y, !x) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %n = linalg.negf ins(%h : !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.6, -0.9], [-0.7, 0.5], [-0.5, -0.5], [0.8, 0.7]]> : !w
  %y = linalg.matmul {qopt.name = "other_user_upstream"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %h : !y, !x
}

// CHECK-LABEL: func.func private @square
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @square(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %n = linalg.square ins(%h : !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.5, 0.4], [0.6, -0.4], [-0.8, 0.9], [-0.7, -0.3]]> : !w
  %y = linalg.matmul {qopt.name = "square"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @clamp
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @clamp(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %limit = arith.constant dense<100.0> : !x
  %n = linalg.min ins(%h, %limit : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.6, 0.8], [-0.7, 0.3], [0.8, 0.9], [0.6, 0.6]]> : !w
  %y = linalg.matmul {qopt.name = "clamp"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// An argument cannot be divided.
// CHECK-LABEL: func.func private @residual
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @residual(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %n = linalg.add ins(%h, %x : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.4, -0.7], [0.8, -0.9], [0.4, 0.4], [-0.5, 0.7]]> : !w
  %y = linalg.matmul {qopt.name = "residual"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

// CHECK-LABEL: func.func private @nonzero_padding
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @nonzero_padding(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %image = tensor.expand_shape %h [[0, 1], [2]] output_shape [1, 2, 4] : !x into tensor<1x2x4xf32>
  %padding = arith.constant 1.0 : f32
  %padded = tensor.pad %image low[0, 1, 0] high[0, 1, 0] {
  ^bb0(%i: index, %j: index, %k: index):
    tensor.yield %padding : f32
  } : tensor<1x2x4xf32> to tensor<1x4x4xf32>
  %window = tensor.empty() : tensor<2xf32>
  %lowest = arith.constant dense<0xFF800000> : tensor<1x3x4xf32>
  %pooled = linalg.pooling_nwc_max ins(%padded, %window : tensor<1x4x4xf32>, tensor<2xf32>) outs(%lowest : tensor<1x3x4xf32>) -> tensor<1x3x4xf32>
  %zero = arith.constant dense<0.0> : tensor<1x2x2xf32>
  %w = arith.constant dense<[[[0.3, 0.8], [-0.9, 0.8], [-0.8, 0.7], [-0.9, -0.6]], [[-0.4, 0.3], [-0.7, -0.8], [0.4, -0.5], [-0.3, -0.8]]]> : tensor<2x4x2xf32>
  %c = linalg.conv_1d_nwc_wcf {qopt.name = "nonzero_padding"} ins(%pooled, %w : tensor<1x3x4xf32>, tensor<2x4x2xf32>) outs(%zero : tensor<1x2x2xf32>) -> tensor<1x2x2xf32>
  %y = tensor.collapse_shape %c [[0, 1], [2]] : tensor<1x2x2xf32> into !y
  return %y : !y
}

// CHECK-LABEL: func.func private @overlapping_slices
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @overlapping_slices(%x: !x) -> (!y, !x) {
  %none = arith.constant dense<0.0> : tensor<2x8xf32>
  %wp = arith.constant dense<[[0.9, 0.7, 0.9, -0.3, 64.0, -0.7, -0.7, 0.9], [-0.9, -0.4, -0.8, -0.6, 50.0, 0.7, 0.5, 0.3], [0.7, -0.6, -0.6, 0.4, 40.0, -0.3, 0.8, 0.8], [0.7, -0.4, 0.9, -0.4, 40.0, 0.8, 0.7, 0.4]]> : tensor<4x8xf32>
  %p = linalg.matmul {qopt.name = "float_overlapping_slices"} ins(%x, %wp : !x, tensor<4x8xf32>) outs(%none : tensor<2x8xf32>) -> tensor<2x8xf32>
  %other = tensor.extract_slice %p[0, 1] [2, 4] [1, 1] : tensor<2x8xf32> to !x
  %h = tensor.extract_slice %p[0, 4] [2, 4] [1, 1] : tensor<2x8xf32> to !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[0.3, 0.6], [0.4, -0.7], [0.4, 0.6], [-0.6, 0.8]]> : !w
  %y = linalg.matmul {qopt.name = "overlapping_slices"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %other : !y, !x
}

// A fold would make a second copy of the tied weight.
// CHECK-LABEL: func.func private @tied_producer
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @tied_producer(%x: !x) -> (!y, !x) {
  %none = arith.constant dense<0.0> : !x
  %wp = arith.constant dense<[[64.0, -0.6, -0.9, 0.9], [-60.0, -0.4, -0.4, 0.4], [-90.0, 0.4, -0.7, -0.5], [-90.0, -0.5, -0.6, -0.8]]> : tensor<4x4xf32>
  %p = linalg.matmul {qopt.name = "float_tied"} ins(%x, %wp : !x, tensor<4x4xf32>) outs(%none : !x) -> !x
  %other = linalg.matmul {qopt.name = "float_twin"} ins(%x, %wp : !x, tensor<4x4xf32>) outs(%none : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.3, -0.5], [0.3, 0.6], [0.3, -0.5], [0.6, 0.6]]> : !w
  %y = linalg.matmul {qopt.name = "tied_producer"} ins(%p, %w : !x, !w) outs(%zero : !y) -> !y
  return %y, %other : !y, !x
}

// The statistics of an observer on the way would be outdated.
// CHECK-LABEL: func.func private @observed
// CHECK: 6.400000e+01
// CHECK: linalg.generic
// CHECK-NEXT: ^bb0
// CHECK-NEXT: arith.mulf
// CHECK: qopt.quantize
func.func private @observed(%x: !x) -> !y {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %seen = qopt.observe %h "watched" : !x
  %n = linalg.negf ins(%seen : !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %w = arith.constant dense<[[-0.4, 0.6], [-0.7, 0.3], [0.3, 0.3], [0.7, 0.3]]> : !w
  %y = linalg.matmul {qopt.name = "observed"} ins(%n, %w : !x, !w) outs(%zero : !y) -> !y
  return %y : !y
}

//===----------------------------------------------------------------------===//
// Tied lookups: the table is scaled once, and each entry is divided again.
//===----------------------------------------------------------------------===//

// CHECK-LABEL: func.func private @tied_gather
// CHECK-NOT: 6.400000e+01
// CHECK: %[[ENTRIES:.*]] = tensor.gather
// CHECK: linalg.generic {{.*}} ins(%[[ENTRIES]], %{{.*}} : tensor<2x4xf32>, tensor<4xf32>)
func.func private @tied_gather(%x: !x) -> (!y, !x) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %table = arith.constant dense<[[0.8, 0.9, 0.5, 0.3], [0.8, -0.8, 0.7, 0.3]]> : !x
  %et = tensor.empty() : !w
  %w = linalg.transpose ins(%table : !x) outs(%et : !w) permutation = [1, 0]
  %y = linalg.matmul {qopt.name = "gather_head"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  %ids = arith.constant dense<[[1], [0]]> : tensor<2x1xindex>
  %other = tensor.gather %table[%ids] gather_dims([0]) {qopt.name = "gather"} : (!x, tensor<2x1xindex>) -> !x
  return %y, %other : !y, !x
}

// CHECK-LABEL: func.func private @tied_extract
// CHECK-NOT: 6.400000e+01
// CHECK: linalg.generic
// CHECK: %[[ENTRY:.*]] = tensor.extract %{{.*}}[%{{.*}}, %[[J:.*]]] :
// CHECK-NEXT: %[[FACTOR:.*]] = tensor.extract %{{.*}}[%[[J]]] :
// CHECK-NEXT: arith.mulf %[[ENTRY]], %[[FACTOR]]
func.func private @tied_extract(%x: !x) -> (!y, !x) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %table = arith.constant dense<[[0.8, -0.8, -0.4, 0.8], [0.3, -0.7, -0.5, 0.7]]> : !x
  %et = tensor.empty() : !w
  %w = linalg.transpose ins(%table : !x) outs(%et : !w) permutation = [1, 0]
  %y = linalg.matmul {qopt.name = "extract_head"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  %ids = arith.constant dense<[1, 0]> : tensor<2xindex>
  %other = linalg.generic {indexing_maps = [affine_map<(i, j) -> (i)>, affine_map<(i, j) -> (i, j)>], iterator_types = ["parallel", "parallel"]}
      ins(%ids : tensor<2xindex>) outs(%e : !x) attrs = {qopt.name = "extract"} {
  ^bb0(%id: index, %out: f32):
    %j = linalg.index 1 : index
    %entry = tensor.extract %table[%id, %j] : !x
    linalg.yield %entry : f32
  } -> !x
  return %y, %other : !y, !x
}

//===----------------------------------------------------------------------===//
// Layers that are not rescaled.
//===----------------------------------------------------------------------===//

// REMARK-DAG: layer 'tile_head' is not rescaled: it shares its weight with layer 'tiles', which cannot take the same scales
// CHECK-LABEL: func.func private @tied_to_tiles
// CHECK: 6.400000e+01
func.func private @tied_to_tiles(%x: !x) -> (!y, tensor<2x2x2xf32>) {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %zero = arith.constant dense<0.0> : !y
  %table = arith.constant dense<[[0.8, -0.6, 0.5, -0.8], [-0.3, -0.9, 0.5, -0.5]]> : !x
  %et = tensor.empty() : !w
  %w = linalg.transpose ins(%table : !x) outs(%et : !w) permutation = [1, 0]
  %y = linalg.matmul {qopt.name = "tile_head"} ins(%h, %w : !x, !w) outs(%zero : !y) -> !y
  %tiles = tensor.expand_shape %table [[0], [1, 2]] output_shape [2, 2, 2] : !x into tensor<2x2x2xf32>
  %ids = arith.constant dense<[[1], [0]]> : tensor<2x1xindex>
  %other = tensor.gather %tiles[%ids] gather_dims([0]) {qopt.name = "tiles"}
      : (tensor<2x2x2xf32>, tensor<2x1xindex>) -> tensor<2x2x2xf32>
  return %y, %other : !y, tensor<2x2x2xf32>
}

// REMARK-DAG: layer 'depthwise' is not rescaled: its groups of outputs have separate inputs
// CHECK-LABEL: func.func private @depthwise
// CHECK: 6.400000e+01
func.func private @depthwise(%x: !x) -> tensor<1x1x4xf32> {
  %e = tensor.empty() : !x
  %gain_row = arith.constant dense<[64.0, 1.0, 2.0, 1.0]> : tensor<4xf32>
  %gain = linalg.broadcast ins(%gain_row : tensor<4xf32>) outs(%e : !x) dimensions = [0]
  %h = linalg.mul ins(%x, %gain : !x, !x) outs(%e : !x) -> !x
  %image = tensor.expand_shape %h [[0, 1], [2]] output_shape [1, 2, 4] : !x into tensor<1x2x4xf32>
  %zero = arith.constant dense<0.0> : tensor<1x1x4xf32>
  %w = arith.constant dense<[[0.6, -0.9, -0.3, 0.7], [0.4, 0.5, 0.6, -0.5]]> : !x
  %y = linalg.depthwise_conv_1d_nwc_wc {qopt.name = "depthwise"} ins(%image, %w : tensor<1x2x4xf32>, !x) outs(%zero : tensor<1x1x4xf32>) -> tensor<1x1x4xf32>
  return %y : tensor<1x1x4xf32>
}

// CHECK-LABEL: func.func @main
func.func @main(%x: !x) -> (!y, !y, !y, !y, !y, !y, !y, !x, !y, !y, !x, !y, !x, !y, !x, !y, !y, !y, !y, !y,
    !x, !y, !x, !y, !y, !x, !y, !x, !y, tensor<2x2x2xf32>, tensor<1x1x4xf32>) {
  %0 = call @gain_and_bias(%x) : (!x) -> !y
  %1:2 = call @shared_input(%x) : (!x) -> (!y, !y)
  %2 = call @layer_and_relu(%x) : (!x) -> !y
  %3 = call @gated_product(%x) : (!x) -> !y
  %4 = call @transposed(%x) : (!x) -> !y
  %5:2 = call @disjoint_slices(%x) : (!x) -> (!y, !x)
  %6 = call @pad_and_pool(%x) : (!x) -> !y
  %7:2 = call @shared_gain(%x) : (!x) -> (!y, !x)
  %8:2 = call @other_user(%x) : (!x) -> (!y, !x)
  %9:2 = call @other_user_upstream(%x) : (!x) -> (!y, !x)
  %10 = call @square(%x) : (!x) -> !y
  %11 = call @clamp(%x) : (!x) -> !y
  %12 = call @residual(%x) : (!x) -> !y
  %13 = call @nonzero_padding(%x) : (!x) -> !y
  %14:2 = call @overlapping_slices(%x) : (!x) -> (!y, !x)
  %15:2 = call @tied_producer(%x) : (!x) -> (!y, !x)
  %16 = call @observed(%x) : (!x) -> !y
  %17:2 = call @tied_gather(%x) : (!x) -> (!y, !x)
  %18:2 = call @tied_extract(%x) : (!x) -> (!y, !x)
  %19:2 = call @tied_to_tiles(%x) : (!x) -> (!y, tensor<2x2x2xf32>)
  %20 = call @depthwise(%x) : (!x) -> tensor<1x1x4xf32>
  return %0, %1#0, %1#1, %2, %3, %4, %5#0, %5#1, %6, %7#0, %7#1, %8#0, %8#1, %9#0, %9#1, %10, %11, %12, %13,
      %14#0, %14#1, %15#0, %15#1, %16, %17#0, %17#1, %18#0, %18#1, %19#0, %19#1, %20 : !y, !y, !y, !y, !y, !y,
      !y, !x, !y, !y, !x, !y, !x, !y, !x, !y, !y, !y, !y, !y, !x, !y, !x, !y, !y, !x, !y, !x, !y,
      tensor<2x2x2xf32>, tensor<1x1x4xf32>
}
