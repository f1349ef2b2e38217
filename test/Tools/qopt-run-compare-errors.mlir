// Each fault is found before anything is compiled.

// RUN: rm -rf %t %t.log && mkdir %t
// DEFINE: %{run} = not qopt-run %s 2>> %t.log
// DEFINE: %{compare} = %{run} --data=%t/x.npy --compare

// RUN: %{run} --compare --benchmark
// CHECK: error: give either --benchmark or --compare
// RUN: %{run} --compare
// CHECK: error: --compare needs samples; give them with --data=FILE
// RUN: %{run} --benchmark --labels=y.npy
// CHECK: error: --labels needs --compare
// RUN: %{run} --warmup=3
// CHECK: error: --warmup needs --benchmark or --compare
// RUN: %{run} --benchmark --batch=4
// CHECK: error: --batch needs --data
// RUN: %{compare} --input=x.npy
// CHECK: error: give either --input or --data
// RUN: %{compare} --batch=0
// CHECK: error: expected a positive --batch, but got 0
// RUN: %{compare}
// CHECK: error: cannot open '{{.*}}x.npy': no such file or directory
// RUN: %{compare}=ternery
// CHECK: error: invalid --compare: unknown scheme 'ternery'; {{.*}} did you mean 'ternary'?
// RUN: %{compare}=f16,,binary
// CHECK: error: invalid --compare: unknown scheme ''
// RUN: %{compare}=binary+fast
// CHECK: error: invalid --compare: expected none, dynamic or static after '+', but got 'fast'
// RUN: %{compare}=group_wise,i8-affine-block32
// CHECK: error: scheme 'i8-affine-block32' is given more than once
// RUN: %{compare}=i8-symmetric-row
// CHECK: error: scheme 'i8-symmetric-row': weights take the granularity
// RUN: %{compare} --activations=yes
// CHECK: error: invalid --activations: unknown mode 'yes'; the choices are 'none', 'dynamic', 'static'
// RUN: %{compare} --activation-scheme=i8-symmetric-row
// CHECK: error: an activation scheme needs dynamic or static activations
// RUN: %{compare} --calibration-data=c.npy
// CHECK: error: calibration data needs static activations
// RUN: %{compare} --no-accuracy --labels=y.npy
// CHECK: error: labels and metrics need accuracy to be measured
// RUN: %{compare} --criteria=fast
// CHECK: error: invalid --criteria: expected speed, accuracy, size, or weights for
// RUN: %{compare} --criteria=1,1,-1,1,1
// CHECK: error: invalid --criteria: expected a number from 0 to 1e9 for 'memory', but got '-1'
// RUN: %{compare} --criteria=latency=nan
// CHECK: error: invalid --criteria: expected a number from 0 to 1e9 for 'latency', but got 'nan'
// RUN: %{compare} --criteria=latancy=1
// CHECK: error: invalid --criteria: unknown key 'latancy'; did you mean 'latency'?
// RUN: %{compare} --criteria=memory=1,memory=2
// CHECK: error: invalid --criteria: 'memory' is given more than once
// RUN: %{compare} --criteria=0,0,0,0,0
// CHECK: error: invalid --criteria: expected a weight above 0
// RUN: %{compare} --criteria=memory=1 --no-memory
// CHECK: error: the criteria weigh nothing that is measured
// RUN: %{compare} --efficiency=size-divisor=0
// CHECK: error: invalid --efficiency: expected a positive divisor, but got 0
// RUN: %{compare} --efficiency=0.5
// CHECK: error: invalid --efficiency: expected KEY=NUMBER, but got '0.5'
// RUN: %{compare} --preset=careful
// CHECK: error: invalid --preset:
// RUN: %{compare} --max-drop-percent=-1
// CHECK: error: expected a --max-drop-percent of 0 or more
// RUN: %{compare} --format=html
// CHECK: error: expected --format to be text, json or csv, but got 'html'
// RUN: %{compare} --output=%t/out.npy
// CHECK: error: expected --output to end in .txt, .json or .csv
// RUN: %{compare} --output=%t/out.csv --metric=%t/m.mlir
// CHECK: error: cannot open '{{.*}}m.mlir': no such file or directory

// RUN: FileCheck %s < %t.log
// RUN: ls -A %t | count 0

func.func @main(%x: tensor<?x2xf32>) -> tensor<?x2xf32> {
  return %x : tensor<?x2xf32>
}
