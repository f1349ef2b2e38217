// RUN: qopt-opt %s --split-input-file --verify-diagnostics --convert-qopt-to-quant \
// RUN:   | mlir-opt --split-input-file | FileCheck %s --implicit-check-not='= qopt.'
// RUN: qopt-opt %s --split-input-file --convert-qopt-to-quant=partial 2>&1 | FileCheck %s --check-prefix=PARTIAL

// CHECK-LABEL: func @round_trip
// CHECK-NEXT: %[[Q:.*]] = quant.qcast %arg0 : tensor<?x2xf32> to tensor<?x2x!quant.uniform<u8:f32:1, {5.000000e-01:200,2.500000e-01}>>
// CHECK-NEXT: %[[D:.*]] = quant.dcast %[[Q]] {my.tag}
// CHECK-NEXT: return %[[D]]
func.func @round_trip(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  %scale = arith.constant dense<[0.5, 0.25]> : tensor<2xf32>
  %zp = arith.constant dense<[200, 0]> : tensor<2xi8>
  %seen = qopt.observe %x "x" : tensor<?x2xf32>
  %q = qopt.quantize %seen, %scale, %zp as <u8, affine, axis = 1>
      : (tensor<?x2xf32>, tensor<2xf32>, tensor<2xi8>) -> tensor<?x2xi8>
  %d = qopt.dequantize %q, %scale, %zp as <u8, affine, axis = 1> {my.tag}
      : (tensor<?x2xi8>, tensor<2xf32>, tensor<2xi8>) -> tensor<?x2xf32>
  return %d : tensor<?x2xf32>
}

// CHECK-LABEL: func @widen
// CHECK-NEXT: arith.extf %arg0 : tensor<2xf16> to tensor<2xf32>
// CHECK-NEXT: arith.truncf %{{.*}} : tensor<2xf32> to tensor<2xbf16>
func.func @widen(%x: tensor<2xf16>) -> tensor<2xbf16> {
  %w = qopt.widen %x : tensor<2xf16> -> tensor<2xbf16>
  return %w : tensor<2xbf16>
}

// -----

// PARTIAL: remark: the quant dialect cannot express 'qopt.quantize': its element is nf4
// PARTIAL: qopt.quantize %arg0, %{{.*}} as <nf4, symmetric>
func.func @inexpressible(%x: tensor<6xf32>, %h: tensor<6xf16>, %open: tensor<?xf32>, %q: tensor<6xi4>) {
  %one = arith.constant dense<1.0e-9> : tensor<f32>
  %two = arith.constant dense<0.1> : tensor<2xf32>
  // expected-error @below {{its element is nf4, and upstream stores only integers}}
  %0 = qopt.quantize %x, %one as <nf4, symmetric> : (tensor<6xf32>, tensor<f32>) -> tensor<6xi4>
  // expected-error @below {{it rounds half_away}}
  %1 = qopt.quantize %x, %one as <i8, symmetric, rounding = half_away> : (tensor<6xf32>, tensor<f32>) -> tensor<6xi8>
  // expected-error @below {{its last block along axis 0 is short}}
  %2 = qopt.quantize %x, %two as <i8, symmetric, axis = 0, block = 4> : (tensor<6xf32>, tensor<2xf32>) -> tensor<6xi8>
  // expected-error @below {{its last block along axis 0 may be short}}
  %3 = qopt.quantize %open, %two as <i8, symmetric, axis = 0, block = 4> : (tensor<?xf32>, tensor<2xf32>) -> tensor<?xi8>
  // expected-error @below {{a sub-channel type would round its scale 1.000000e-01 to f16}}
  %4 = qopt.quantize %h, %two as <i8, symmetric, axis = 0, block = 3> : (tensor<6xf16>, tensor<2xf32>) -> tensor<6xi8>
  // expected-error @below {{its scale 1.000e-09 is outside the range of f16}}
  %5 = qopt.quantize %h, %one as <i8, symmetric> : (tensor<6xf16>, tensor<f32>) -> tensor<6xi8>
  %min, %max = qopt.range %x as <i8, symmetric> : tensor<6xf32> -> tensor<f32>
  %scale = qopt.qparams %min, %max as <i8, symmetric> : (tensor<f32>, tensor<f32>) -> tensor<f32>
  // expected-error @below {{its scales and zero points are not constants}}
  %6 = qopt.fake_quantize %x, %scale as <i8, symmetric> : (tensor<6xf32>, tensor<f32>) -> tensor<6xf32>
  // expected-error @below {{'qopt.range': upstream's scales are part of a type}}
  %7:2 = qopt.range %x as <i8, symmetric> : tensor<6xf32> -> tensor<f32>
  // expected-error @below {{'qopt.pack': upstream has no packed form}}
  %8 = qopt.pack %q : tensor<6xi4> -> tensor<3xi8>
  return
}
