//===- Passes.td - Code generation passes ------------------*- tablegen -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_CODEGEN_PASSES_TD
#define QOPT_CODEGEN_PASSES_TD

include "mlir/Pass/PassBase.td"

class QOpt_CodegenPass<string name> : Pass<name, "::mlir::ModuleOp"> {
  let dependentDialects = [
    "::mlir::affine::AffineDialect",
    "::mlir::arith::ArithDialect",
    "::mlir::bufferization::BufferizationDialect",
    "::mlir::cf::ControlFlowDialect",
    "::mlir::func::FuncDialect",
    "::mlir::linalg::LinalgDialect",
    "::mlir::LLVM::LLVMDialect",
    "::mlir::math::MathDialect",
    "::mlir::memref::MemRefDialect",
    "::mlir::qopt::kernel::KernelDialect",
    "::mlir::scf::SCFDialect",
    "::mlir::tensor::TensorDialect",
    "::mlir::vector::VectorDialect"
  ];
}

defvar QOpt_TargetOption = Option<"target", "target", "std::string",
  "\"host\"", "host, reference or [TRIPLE:]CPU">;

def QOptNormalize : QOpt_CodegenPass<"qopt-normalize"> {
  let summary = "Bring a model into the form that code generation expects";
  let description = [{
    Turns loads of constant globals into constants and removes observers.
    Decomposes `linalg.softmax`, `linalg.pack`, `linalg.unpack`, `tensor.gather`
    and `tensor.reshape`, and makes f16 and bf16 contractions sum in f32.
    Asserts that dynamic extents are what linalg ops, reshapes and casts take
    them to be, and that the indices of lookups lie within their tensors.
  }];
}

def QOptCPUSelectKernels : QOpt_CodegenPass<"qopt-cpu-select-kernels"> {
  let summary = "Choose the kernels that span several ops, and pack weights";
  let description = [{
    Each matmul and convolution becomes one op that reads its weight from panels
    laid out for the target. A quantized weight stays quantized, and if the
    other operand is dequantized from 8 bits or fewer the products are summed as
    exact integers. A chain of range, qparams, quantize and pack over rows or
    blocks becomes one op too.
  }];
  let options = [
    QOpt_TargetOption,
    Option<"simulate", "simulate", "bool", "false",
           "Sum the products of quantized operands in float">
  ];
}

def QOptCPUFuse : QOpt_CodegenPass<"qopt-cpu-fuse"> {
  let summary = "Choose layouts and fuse elementwise ops";
  let description = [{
    Lowers the elementwise qopt ops to `linalg.generic`, carries the
    channels-last layout of convolutions through the ops between them, and fuses
    elementwise producers into their consumers.
  }];
}

def QOptCPUVectorize : QOpt_CodegenPass<"qopt-cpu-vectorize"> {
  let summary = "Emit a function of vector loops for each op";
  let description = [{
    Replaces linalg ops, pads, concatenations and the ops that earlier stages
    left by calls of kernels on buffers. An elementwise consumer joins the
    kernel of a contraction, and an elementwise producer that of a row
    quantization or a pack. Large tensors are shared out by `scf.parallel`.
  }];
  let options = [
    QOpt_TargetOption,
    Option<"threads", "threads", "unsigned", "0",
           "1 emits no parallel loops">
  ];
}

def QOptLegalizeStorage : QOpt_CodegenPass<"qopt-legalize-storage"> {
  let summary = "Hold narrow tensor elements in whole integers";
  let description = [{
    LLVM packs a vector of sub-byte elements but not an array of them, and has
    no FP8 types. This pass makes tensors of elements narrower than a byte, and
    of FP8, tensors of `i8`, and tensors of `bf16` tensors of `i16`, function
    signatures included. Only the low bits of an element count when it is read,
    and it is zero-extended when it is written.
  }];
}

def QOptCPUBufferize : QOpt_CodegenPass<"qopt-cpu-bufferize"> {
  let summary = "Turn tensors into buffers under the calling convention";
  let description = [{
    Runs one-shot bufferization with row-major buffers at function boundaries.
    Arguments are never written, no two results share a buffer, and copies that
    are not one `memcpy` become loops.
  }];
}

def QOptCPUDeallocate : QOpt_CodegenPass<"qopt-cpu-deallocate"> {
  let summary = "Free each buffer after its last use";
  let description = [{
    A result that is not a buffer of its own is copied, since the caller frees
    it. The time is linear in the size of the module, unless a loop, a branch
    or a call passes buffers on: such a module goes through upstream's
    `--buffer-deallocation-pipeline`.
  }];
}

def QOptCPUFinalize : QOpt_CodegenPass<"qopt-cpu-finalize"> {
  let summary = "Prepare loops and vector code for conversion to LLVM";
  let description = [{
    Replaces `exp`, `log`, `tanh`, `erf` and their kin by polynomials, which
    vectorize and give the same bits with every C library; gives public
    functions a C interface; and drops qopt's annotations.
  }];
  let options = [QOpt_TargetOption];
}

def QOptVerifyLowered : Pass<"qopt-verify-lowered", "::mlir::ModuleOp"> {
  let summary = "Report any op that is not in the LLVM or OpenMP dialect";
}

#endif // QOPT_CODEGEN_PASSES_TD
