// RUN: qopt-opt %s --split-input-file --qopt-cpu-deallocate \
// RUN:   | FileCheck %s --implicit-check-not=dealloc --implicit-check-not=clone

// A view, and a use inside a loop, keep a buffer alive.
// CHECK-LABEL: func @last_use
//       CHECK:   %[[OUTER:.*]] = memref.alloc() : memref<8xf32>
//       CHECK:   scf.for
//       CHECK:     %[[INNER:.*]] = memref.alloc() : memref<4xf32>
//       CHECK:     memref.copy
//  CHECK-NEXT:     memref.dealloc %[[INNER]]
//  CHECK-NEXT:   }
//  CHECK-NEXT:   memref.dealloc %[[OUTER]]
//  CHECK-NEXT:   %[[UNUSED:.*]] = memref.alloc()
//  CHECK-NEXT:   memref.dealloc %[[UNUSED]]
func.func @last_use(%n: index) {
  %outer = memref.alloc() : memref<8xf32>
  %view = memref.subview %outer[0] [4] [1] : memref<8xf32> to memref<4xf32, strided<[1]>>
  scf.for %i = %n to %n step %n {
    %inner = memref.alloc() : memref<4xf32>
    memref.copy %view, %inner : memref<4xf32, strided<[1]>> to memref<4xf32>
  }
  %unused = memref.alloc() : memref<2xf32>
  return
}

// Each result has a buffer of its own.
// CHECK-LABEL: func @results
//       CHECK:   %[[VIEW:.*]] = memref.cast
//       CHECK:   %[[AGAIN:.*]] = bufferization.clone %alloc
//       CHECK:   %[[ARGUMENT:.*]] = bufferization.clone %arg0
//       CHECK:   return %[[VIEW]], %[[AGAIN]], %[[ARGUMENT]]
func.func @results(%x: memref<8xf32>) -> (memref<?xf32>, memref<8xf32>, memref<8xf32>) {
  %new = memref.alloc() : memref<8xf32>
  %view = memref.cast %new : memref<8xf32> to memref<?xf32>
  return %view, %new, %x : memref<?xf32>, memref<8xf32>, memref<8xf32>
}

// -----

// Either buffer may be read, so neither is freed at the select.
// CHECK-LABEL: func @chosen
//       CHECK:   memref.load
// CHECK-COUNT-2: memref.dealloc
func.func @chosen(%which: i1) -> f32 {
  %a = memref.alloc() : memref<f32>
  %b = memref.alloc() : memref<f32>
  %one = arith.select %which, %a, %b : memref<f32>
  %x = memref.load %one[] : memref<f32>
  return %x : f32
}
