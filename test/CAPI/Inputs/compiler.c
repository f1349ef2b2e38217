//===- compiler.c - Uses the C API from C ---------------------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#define _POSIX_C_SOURCE 200809L
#include "qopt-c/Compiler.h"

#include <signal.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define REQUIRE(condition)                                                     \
  ((condition) ? (void)0                                                       \
               : (fprintf(stderr, "line %d failed\n", __LINE__), exit(1)))

static void printDiagnostic(void *userData, QOptSeverity severity,
                            const char *location, const char *message) {
  (void)userData;
  printf("severity %d at '%s': %s\n", (int)severity, location, message);
}

/// Cancels the job that `userData` points to, if there is one.
static void printProgress(void *userData, int32_t depth, const char *title,
                          int64_t done, int64_t total) {
  if (!title)
    printf("task %d ends\n", depth);
  else if (done == 0)
    printf("task %d: %s of %d\n", depth, title, (int)total);
  if (userData)
    qoptJobCancel(*(QOptJob **)userData);
}

static void countBytes(void *userData, const void *data, size_t size) {
  (void)data;
  *(size_t *)userData += size;
}

static QOptModule *runPass(QOptJob *job, QOptModule *module, const char *name,
                           QOptOption option) {
  QOptPass pass = {name, &option, 1};
  return qoptModuleRunPasses(job, module, &pass, 1);
}

static void checkErrors(QOptJob *job, QOptModule *model) {
  const char *const both[] = {"'\"", NULL};
  REQUIRE(!qoptModuleLoad(job, "absent.mlir"));
  REQUIRE(!qoptModuleParse(job, "\n  what", 7, "text"));
  REQUIRE(!qoptModuleDescribe(job, model, "mian"));
  REQUIRE(!runPass(job, model, "qopt-absent", (QOptOption){"a", "b", NULL}));
  REQUIRE(!runPass(job, model, "qopt-quantize", (QOptOption){"a", "b", NULL}));
  REQUIRE(!runPass(job, model, "qopt-quantize",
                   (QOptOption){"include", NULL, both}));
  REQUIRE(!qoptModuleRunPipeline(job, model, "cse{"));
  REQUIRE(!qoptModuleRunPipeline(job, model, "builtin.module(cse"));
}

static void checkCancelling(QOptJob *job, QOptModule *model, const char *data) {
  QOptJob *cancelled = NULL;
  QOptCallbacks callbacks = {&cancelled, printDiagnostic, printProgress};
  cancelled = qoptJobCreate(&callbacks);
  QOptOption option = {"data", data, NULL};
  REQUIRE(!runPass(cancelled, model, "qopt-calibrate", option));
  REQUIRE(!qoptModuleSave(cancelled, model, QOPT_TEXT, "cancelled.mlir"));
  qoptJobDestroy(cancelled);

  QOptModule *calibrated = runPass(job, model, "qopt-calibrate", option);
  REQUIRE(calibrated);
  qoptModuleDestroy(calibrated);
}

static void checkCalls(QOptExecutable *executable) {
  float x[] = {1, 0, 0, 1};
  QOptTensor input = {x, QOPT_FLOAT32, 2, {2, 2}, NULL}, result = {0};
  REQUIRE(qoptExecutableDescribe(executable)->numResults == 1);
  REQUIRE(qoptExecutableRun(executable, &input, &result) == QOPT_OK);
  input.shape[1] = 1;
  REQUIRE(qoptExecutableRun(executable, &input, &result) == QOPT_INVALID_INPUT);
  REQUIRE(!result.data && !result.owner);
  printf("%s\n", qoptExecutableGetError());
  input.shape[1] = 2;

  // A result may be the next call's input: a copy of its description, or
  // itself.
  REQUIRE(qoptExecutableRun(executable, &input, &result) == QOPT_OK);
  QOptTensor state = result;
  REQUIRE(qoptExecutableRun(executable, &state, &result) == QOPT_OK);
  REQUIRE(qoptExecutableRun(executable, &result, &result) == QOPT_OK);
  printf("cubed: %.0f\n", *(const float *)result.data);
  REQUIRE(qoptExecutableRun(executable, &input, &result) == QOPT_OK);

  qoptExecutableDestroy(executable);
  const float *y = result.data;
  printf("%dx%d: %g %g %g %g\n", (int)result.shape[0], (int)result.shape[1],
         y[0], y[1], y[2], y[3]);
  qoptTensorRelease(&result);
}

int main(int argc, char **argv) {
  REQUIRE(argc == 3);
  REQUIRE(qoptGetAPIVersion() >> 16 == QOPT_API_VERSION_MAJOR);
  struct sigaction before, after;
  sigaction(SIGINT, NULL, &before);
  QOptCallbacks callbacks = {NULL, printDiagnostic, printProgress};
  QOptJob *job = qoptJobCreate(&callbacks);
  QOptModule *model = qoptModuleLoad(job, argv[1]);
  REQUIRE(model);
  const char *const *layers = qoptModuleGetLayers(model);
  REQUIRE(layers[0] && !layers[1]);
  const QOptTensorSpec *input = qoptModuleDescribe(job, model, NULL)->inputs;
  printf("layer '%s', input '%s'\n", layers[0], input->name);
  checkErrors(job, model);
  checkCancelling(job, model, argv[2]);

  QOptModule *quantized = runPass(job, model, "qopt-quantize",
                                  (QOptOption){"include", NULL, layers});
  REQUIRE(quantized);
  qoptModuleDestroy(model);
  size_t size = 0;
  REQUIRE(qoptModuleWrite(job, quantized, QOPT_BYTECODE, countBytes, &size));
  REQUIRE(qoptModuleSave(job, quantized, QOPT_BYTECODE, "quantized.mlirbc"));
  FILE *file = fopen("quantized.mlirbc", "rb");
  REQUIRE(file && fseek(file, 0, SEEK_END) == 0 && ftell(file) == (long)size);
  fclose(file);

  QOptExecutable *executable = qoptModuleCompile(job, quantized, NULL);
  REQUIRE(executable);
  qoptModuleDestroy(quantized);
  qoptJobDestroy(job);
  checkCalls(executable);
  sigaction(SIGINT, NULL, &after);
  REQUIRE(before.sa_handler == after.sa_handler);
  return 0;
}
