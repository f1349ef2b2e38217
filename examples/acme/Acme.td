//===- Acme.td - A dialect with one layer op ---------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

include "mlir/Interfaces/SideEffectInterfaces.td"
include "qopt/Model/LayerOpInterface.td"

def Acme_Dialect : Dialect {
  let name = "acme";
  let cppNamespace = "::acme";
}

def Acme_Matrix : AllOfType<[2DTensorOf<[F32]>, AnyStaticShapeTensor],
    "static matrix of f32", "::mlir::RankedTensorType">;

def Acme_DenseOp : Op<Acme_Dialect, "dense",
    [Pure, DeclareOpInterfaceMethods<QOpt_LayerOpInterface>]> {
  let summary = "result[m, n] = sum over k of input[m, k] * weight[n, k]";
  let arguments = (ins Acme_Matrix:$input, Acme_Matrix:$weight, UnitAttr:$relu);
  let results = (outs Acme_Matrix:$result);
  let assemblyFormat = [{
    $input `,` $weight (`relu` $relu^)? attr-dict
    `:` functional-type(operands, results)
  }];
  let hasVerifier = 1;
}
