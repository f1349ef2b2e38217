// RUN: qopt-opt %s --split-input-file --allow-unregistered-dialect --verify-diagnostics \
// RUN:   --convert-quant-to-qopt | FileCheck %s --implicit-check-not=quant.

!q = !quant.uniform<u8<0:200>:f32, 0.5:128>
// CHECK-LABEL: func @signatures
// CHECK-SAME: (%[[X:.*]]: tensor<?xf32>, %{{.*}}: i1 {my.arg}) -> (tensor<?xi8> {qopt.unsigned})
// CHECK: %[[Q:.*]] = qopt.quantize %[[X]], {{.*}} as <u8, affine, range = [0, 200]> {my.tag}
// CHECK: scf.if %{{.*}} -> (tensor<?xi8>)
// CHECK: call @callee(%[[Q]]) {my.call} : (tensor<?xi8>) -> tensor<?xi8>
// CHECK: ^bb1(%{{.*}}: tensor<?xi8>):
// CHECK: func private @callee(tensor<?xi8>) -> (tensor<?xi8> {qopt.unsigned})
func.func @signatures(%x: tensor<?xf32>, %c: i1 {my.arg}) -> tensor<?x!q> {
  %q = quant.qcast %x {my.tag} : tensor<?xf32> to tensor<?x!q>
  %r = scf.if %c -> tensor<?x!q> {
    %y = func.call @callee(%q) {my.call} : (tensor<?x!q>) -> tensor<?x!q>
    scf.yield %y : tensor<?x!q>
  } else {
    scf.yield %q : tensor<?x!q>
  }
  cf.br ^exit(%r : tensor<?x!q>)
^exit(%result: tensor<?x!q>):
  return %result : tensor<?x!q>
}
func.func private @callee(tensor<?x!q>) -> tensor<?x!q>

// -----

!q = !quant.uniform<i8:f32, 0.5>
// CHECK-LABEL: func @foreign_ops_keep_their_types
// CHECK-SAME: (%[[X:.*]]: tensor<4xi8>)
// CHECK: %[[IN:.*]] = quant.scast %[[X]] : tensor<4xi8> to tensor<4x!quant.uniform<i8:f32, 5.000000e-01>>
// CHECK: %[[OUT:.*]] = tosa.identity %[[IN]] {{.*$}}
// CHECK: %[[CODES:.*]] = quant.scast %[[OUT]] {{.*$}}
// CHECK: qopt.dequantize %[[CODES]], %{{.*}} as <i8, symmetric, range = [-128, 127]>
func.func @foreign_ops_keep_their_types(%x: tensor<4x!q>) -> tensor<4xf32> {
  %y = tosa.identity %x : (tensor<4x!q>) -> tensor<4x!q>
  %d = quant.dcast %y : tensor<4x!q> to tensor<4xf32>
  return %d : tensor<4xf32>
}

// -----

!q = !quant.uniform<i4<-7:7>:f32:{0:1, 1:2}, {{1.0, 2.0}, {3.0, 4.0}}>
// CHECK-LABEL: func @narrow_constants_are_packed
// CHECK-NEXT: arith.constant dense<{{\[}}[33, 67], [-17, -51]]> : tensor<2x2xi8>
// CHECK-NEXT: qopt.unpack
// CHECK: qopt.dequantize {{.*}} as <i4, symmetric, axis = 1, block = 2>
func.func @narrow_constants_are_packed() -> tensor<2x4xf32> {
  %q = arith.constant dense_resource<codes> : tensor<2x4x!q>
  %d = quant.dcast %q : tensor<2x4x!q> to tensor<2x4xf32>
  return %d : tensor<2x4xf32>
}
{-# dialect_resources: { builtin: { codes: "0x0100000001020304FFFEFDFC" } } #-}

// -----

!q = !quant.uniform<ui8:f32:{0:1}, {{1.0}, {2.0:3}}>
// CHECK-LABEL: func @blocks_that_are_an_axis
// CHECK-NOT: unrealized_conversion_cast
// CHECK: qopt.dequantize %arg0, {{.*}} as <u8, affine, axis = 0>
func.func @blocks_that_are_an_axis(%q: tensor<2x?x!q>) -> tensor<2x?xf32> {
  %d = quant.dcast %q : tensor<2x?x!q> to tensor<2x?xf32>
  return %d : tensor<2x?xf32>
}

// -----

!q = !quant.uniform<i32:f32, 0.5>
// CHECK-LABEL: func @bias
// CHECK: linalg.generic
func.func @bias(%q: tensor<4x!q>) -> tensor<4xf32> {
  // expected-remark @below {{'quant.dcast' becomes a 'linalg.generic': qopt has no element i32}}
  %d = quant.dcast %q : tensor<4x!q> to tensor<4xf32>
  return %d : tensor<4xf32>
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
func.func @refused_casts(%x: tensor<*xf32>, %y: f32) {
  // expected-error @below {{cannot convert 'quant.qcast': its tensor is unranked}}
  %0 = quant.qcast %x : tensor<*xf32> to tensor<*x!q>
  // expected-error @below {{cannot convert 'quant.qcast': its type is not uniform}}
  %1 = quant.qcast %y : f32 to !quant.any<i8:f32>
  return
}

// -----

!q = !quant.uniform<i8:f32, 0.5>
// expected-note @below {{see this op}}
func.func private @callee(!q)
// expected-note @below {{see this op}}
func.func @foreign_control_flow(%x: !q) -> !q {
  // expected-error @below {{'my.launch' must keep its quant types, but 'func.func' would lose them}}
  "my.launch"(%x) {callee = @callee} : (!q) -> ()
  // expected-error @below {{'my.return' must keep its quant types}}
  "my.return"(%x) : (!q) -> ()
}
