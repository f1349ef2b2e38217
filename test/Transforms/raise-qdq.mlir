// RUN: qopt-opt %s --qopt-raise-qdq --split-input-file --verify-diagnostics --allow-unregistered-dialect --mlir-print-debuginfo --mlir-print-local-scope | FileCheck %s

#all = {indexing_maps = [affine_map<(n, c, w) -> (n, c, w)>, affine_map<(n, c, w) -> (n, c, w)>],
        iterator_types = ["parallel", "parallel", "parallel"]}
#channels = {indexing_maps = [affine_map<(f, c, w) -> (f, c, w)>, affine_map<(f, c, w) -> (f)>,
                              affine_map<(f, c, w) -> (f, c, w)>],
             iterator_types = ["parallel", "parallel", "parallel"]}

// expected-remark @below {{raised 1 quantize, 3 dequantize, 1 bias and 0 quantized linalg ops, and left 0; layers fully quantized: 3 of 4}}
module {
// CHECK-LABEL: func @layers
func.func @layers(%x: tensor<1x2x4xf32>, %codes: tensor<1x2x4xi8>)
    -> (tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>) {
  // Dead and foldable ops that have nothing to do with quantization stay.
  // CHECK: arith.addi
  %one = arith.constant 1 : i32
  %dead = arith.addi %one, %one : i32

  %zero = arith.constant 0.0 : f32
  %top = arith.constant 255.0 : f32
  %scale = arith.constant 0.1 : f64
  %bytes = tensor.empty() : tensor<1x2x4xi8>
  %floats = tensor.empty() : tensor<1x2x4xf32>
  // CHECK: %[[S:.*]] = arith.constant dense<1.000000e-01> : tensor<f32>
  // CHECK: %[[Z:.*]] = arith.constant dense<-56> : tensor<i8>
  %q = linalg.generic #all ins(%x : tensor<1x2x4xf32>) outs(%bytes : tensor<1x2x4xi8>) attrs = {vendor.unit = 2} {
  ^bb0(%in: f32, %out: i8):
    %s = arith.truncf %scale : f64 to f32
    %z = arith.constant 200.0 : f32
    %0 = arith.divf %in, %s : f32
    %1 = math.roundeven %0 : f32
    %2 = arith.addf %1, %z : f32
    %3 = arith.maximumf %2, %zero : f32
    %4 = arith.minimumf %3, %top : f32
    %5 = arith.fptoui %4 : f32 to i8
    linalg.yield %5 : i8
  } -> tensor<1x2x4xi8> loc("input")
  %a = linalg.generic #all ins(%q : tensor<1x2x4xi8>) outs(%floats : tensor<1x2x4xf32>) {
  ^bb0(%in: i8, %out: f32):
    %s = arith.truncf %scale : f64 to f32
    %z = arith.constant 200 : i64
    %0 = arith.extui %in : i8 to i64
    %1 = arith.subi %0, %z : i64
    %2 = arith.sitofp %1 : i64 to f32
    %3 = arith.mulf %2, %s : f32
    linalg.yield %3 : f32
  } -> tensor<1x2x4xf32>
  // CHECK: %[[S2:.*]] = arith.constant dense<2.550000e+02> : tensor<f32>
  // CHECK: %[[Z2:.*]] = arith.constant dense<-3> : tensor<i8>
  // CHECK: %[[B:.*]] = qopt.dequantize %arg1, %[[S2]], %[[Z2]] as <i8, affine>
  %b = linalg.generic #all ins(%codes : tensor<1x2x4xi8>) outs(%floats : tensor<1x2x4xf32>) {
  ^bb0(%in: i8, %out: f32):
    %z = arith.constant -3.0 : f32
    %0 = arith.sitofp %in : i8 to f32
    %1 = arith.subf %0, %z : f32
    %2 = arith.mulf %1, %top : f32
    linalg.yield %2 : f32
  } -> tensor<1x2x4xf32>

  // CHECK: %[[W:.*]] = qopt.dequantize {{.*}} as <i8, symmetric, axis = 0>
  %stored = arith.constant dense<3> : tensor<2x2x3xi8>
  %scales = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %kernel = tensor.empty() : tensor<2x2x3xf32>
  %w = linalg.generic #channels ins(%stored, %scales : tensor<2x2x3xi8>, tensor<2xf32>) outs(%kernel : tensor<2x2x3xf32>) {
  ^bb0(%in: i8, %s: f32, %out: f32):
    %0 = arith.sitofp %in : i8 to f32
    %1 = arith.mulf %0, %s : f32
    linalg.yield %1 : f32
  } -> tensor<2x2x3xf32>
  // CHECK: arith.constant dense<{{\[\[\[}}-3.000000e+00], [2.500000e+04]]]> : tensor<1x2x1xf32>
  %wide = arith.constant dense<[[[-6], [100000]]]> : tensor<1x2x1xi32>
  %column = tensor.empty() : tensor<1x2x1xf32>
  %bias = linalg.generic {indexing_maps = [affine_map<(n, c, w) -> (0, c, 0)>, affine_map<(n, c, w) -> (c)>, affine_map<(n, c, w) -> (n, c, w)>],
                          iterator_types = ["parallel", "parallel", "parallel"]}
      ins(%wide, %scales : tensor<1x2x1xi32>, tensor<2xf32>) outs(%column : tensor<1x2x1xf32>) {
  ^bb0(%in: i32, %s: f32, %out: f32):
    %0 = arith.sitofp %in : i32 to f32
    %1 = arith.mulf %0, %s : f32
    linalg.yield %1 : f32
  } -> tensor<1x2x1xf32>
  "vendor.use"(%bias) : (tensor<1x2x1xf32>) -> ()

  // The floats are padded, and then quantized.
  // CHECK: %[[P:.*]] = tensor.pad %arg0
  // CHECK: %[[Q:.*]] = qopt.quantize %[[P]], %[[S]], %[[Z]] as <u8, affine> {vendor.unit = 2 : i64} {{.*}} loc("input")
  // CHECK: %[[D:.*]] = qopt.dequantize %[[Q]], %[[S]], %[[Z]] as <u8, affine>
  // CHECK: linalg.conv_1d_ncw_fcw ins(%[[D]], %[[W]]
  %pa = tensor.pad %a low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %y0 = linalg.conv_1d_ncw_fcw ins(%pa, %w : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%x : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>

  // Codes from outside are padded with their zero point.
  // CHECK: %[[FILL:.*]] = arith.constant -3 : i8
  // CHECK: %[[P:.*]] = tensor.pad %arg1
  // CHECK: tensor.yield %[[FILL]]
  // CHECK: %[[D:.*]] = qopt.dequantize %[[P]], %[[S2]], %[[Z2]]
  // CHECK: linalg.conv_1d_ncw_fcw ins(%[[D]], %[[W]]
  %pb = tensor.pad %b low[0, 0, 2] high[0, 0, 0] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %zero : f32
  } : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  %y1 = linalg.conv_1d_ncw_fcw ins(%pb, %w : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%x : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>

  // CHECK: %[[E:.*]] = tensor.expand_shape %{{.*}} : tensor<2x6xi8> into tensor<1x2x6xi8>
  // CHECK: %[[D:.*]] = qopt.dequantize %[[E]]
  // CHECK: linalg.conv_1d_ncw_fcw ins(%[[D]], %[[W]]
  %slice = tensor.extract_slice %pb[0, 0, 0] [1, 2, 6] [1, 1, 1] : tensor<1x2x6xf32> to tensor<2x6xf32>
  %view = tensor.expand_shape %slice [[0, 1], [2]] output_shape [1, 2, 6] : tensor<2x6xf32> into tensor<1x2x6xf32>
  %y2 = linalg.conv_1d_ncw_fcw ins(%view, %w : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%x : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>

  // Only zero is sure to have a code.
  // CHECK: %[[P:.*]] = tensor.pad %[[B]]
  // CHECK: linalg.conv_1d_ncw_fcw {qopt.name = "edge"} ins(%[[P]], %[[W]]
  %pc = tensor.pad %b low[0, 0, 1] high[0, 0, 1] {
  ^bb0(%n: index, %c: index, %i: index):
    tensor.yield %top : f32
  } : tensor<1x2x4xf32> to tensor<1x2x6xf32>
  // expected-remark @below {{layer 'edge' has a quantized weight and a float input}}
  %y3 = linalg.conv_1d_ncw_fcw {qopt.name = "edge"} ins(%pc, %w : tensor<1x2x6xf32>, tensor<2x2x3xf32>) outs(%x : tensor<1x2x4xf32>) -> tensor<1x2x4xf32>
  return %y0, %y1, %y2, %y3 : tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>, tensor<1x2x4xf32>
}
}
