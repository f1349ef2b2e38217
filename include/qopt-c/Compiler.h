//===- Compiler.h - The C API of libQOptC -----------------------*- C++ -*-===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

#ifndef QOPT_C_COMPILER_H
#define QOPT_C_COMPILER_H

// Each handle belongs to the caller, who passes it to its Destroy function;
// those ignore null. No handle needs another to stay alive. Modules and
// executables never change, and any number of threads may use one at once.
//
// A function that takes a job reports to it, and on failure returns null or
// false. Strings and options are read only during the call. Where a string is
// optional, null means the default. A list of strings ends with null.
//
// The library installs no signal handler and draws no progress bar.

#include "qopt-c/Runtime.h"

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/// The major version changes when a declaration below does, and the minor one
/// when one is added. Structs never grow: new options get new functions.
#define QOPT_API_VERSION_MAJOR 1
#define QOPT_API_VERSION_MINOR 0

/// Returns the library's API version as `major << 16 | minor`.
uint32_t qoptGetAPIVersion(void);
/// Returns the release, such as "0.1.0".
const char *qoptGetVersion(void);

//===----------------------------------------------------------------------===//
// Jobs
//===----------------------------------------------------------------------===//

/// Receives the diagnostics and the progress of one call at a time.
typedef struct QOptJob QOptJob;

typedef enum {
  /// Adds to the diagnostic before it.
  QOPT_NOTE = 0,
  QOPT_REMARK = 1,
  QOPT_WARNING = 2,
  QOPT_ERROR = 3
} QOptSeverity;

/// Either function may be null. They are never called at the same time, and of
/// this API they may call only qoptJobCancel.
typedef struct {
  void *userData;
  /// `location` is "file:line:column", or empty.
  void (*diagnostic)(void *userData, QOptSeverity severity,
                     const char *location, const char *message);
  /// Tasks nest, from `depth` 0. A null `title` ends the task at that depth.
  void (*progress)(void *userData, int32_t depth, const char *title,
                   int64_t done, int64_t total);
} QOptCallbacks;

/// Without `callbacks`, the job discards what it receives.
QOptJob *qoptJobCreate(const QOptCallbacks *callbacks);
/// Makes the job's call, and all its later ones, fail after the current batch,
/// layer or compilation. Any thread or a signal handler may call this.
void qoptJobCancel(QOptJob *job);
void qoptJobDestroy(QOptJob *job);

//===----------------------------------------------------------------------===//
// Modules
//===----------------------------------------------------------------------===//

/// A model as IR. Modules that derive from one another share equal weights.
typedef struct QOptModule QOptModule;

typedef enum { QOPT_BYTECODE = 0, QOPT_TEXT = 1 } QOptFormat;

/// Reads MLIR text or bytecode. The file is not needed afterwards.
QOptModule *qoptModuleLoad(QOptJob *job, const char *path);
/// The same from memory. Locations in text have `name` for their file.
QOptModule *qoptModuleParse(QOptJob *job, const void *data, size_t size,
                            const char *name);
void qoptModuleDestroy(QOptModule *module);

/// Writes a file whole or not at all.
bool qoptModuleSave(QOptJob *job, QOptModule *module, QOptFormat format,
                    const char *path);
/// Passes the same bytes to `write`, piece by piece.
bool qoptModuleWrite(QOptJob *job, QOptModule *module, QOptFormat format,
                     void (*write)(void *userData, const void *data,
                                   size_t size),
                     void *userData);

/// Describes the function `entry`; by default main, or the only public one.
/// The result lives as long as the module.
const QOptModel *qoptModuleDescribe(QOptJob *job, QOptModule *module,
                                    const char *entry);
/// Lists the names of the layers in program order, for as long as the module
/// lives.
const char *const *qoptModuleGetLayers(QOptModule *module);

//===----------------------------------------------------------------------===//
// Passes
//===----------------------------------------------------------------------===//

/// An option has a `value`, or a `list` if the pass takes one. These are plain
/// text, with no quoting. MLIR cannot carry a string that has both kinds of
/// quotation mark or a space at either end, so that is an error.
typedef struct {
  const char *name;
  const char *value;
  const char *const *list;
} QOptOption;

/// A pass or pipeline of qopt-opt, such as "qopt-quantize".
typedef struct {
  const char *name;
  const QOptOption *options;
  size_t numOptions;
} QOptPass;

/// Returns what `passes` make of a copy of `module`.
QOptModule *qoptModuleRunPasses(QOptJob *job, QOptModule *module,
                                const QOptPass *passes, size_t numPasses);
/// The same for a pipeline in MLIR's textual form.
QOptModule *qoptModuleRunPipeline(QOptJob *job, QOptModule *module,
                                  const char *pipeline);

//===----------------------------------------------------------------------===//
// Compiling and running
//===----------------------------------------------------------------------===//

/// All zeros are the defaults.
typedef struct {
  const char *entry;
  /// "host", "reference", "[TRIPLE:]CPU", "vulkan" or "cuda".
  const char *target;
  /// 0 for one on each core.
  uint32_t threads;
  /// Keeps contractions in float, as in the fake-quantized simulation.
  bool simulate;
} QOptCompileOptions;

/// A function that is compiled into this process.
typedef struct QOptExecutable QOptExecutable;

QOptExecutable *qoptModuleCompile(QOptJob *job, QOptModule *module,
                                  const QOptCompileOptions *options);
void qoptExecutableDestroy(QOptExecutable *executable);

/// The result lives as long as the executable.
const QOptModel *qoptExecutableDescribe(const QOptExecutable *executable);

/// Reads the inputs of a call from a list of files: a .npy file for each, or
/// one .npz file for all. `inputs` needs room for each, and is written only on
/// success. Give each back with qoptTensorRelease.
bool qoptModuleReadInputs(QOptJob *job, QOptModule *module, const char *entry,
                          const char *const *paths, QOptTensor *inputs);

/// Calls the function. Inputs of the declared type are read in place, and
/// others converted. Each of `results` must be zeroed or hold an earlier
/// result, which is released and may be an input of this call. On failure they
/// are zeroed, and the status is QOPT_INVALID_INPUT or, whatever else the
/// cause, QOPT_CHECK_FAILED.
QOptStatus qoptExecutableRun(QOptExecutable *executable,
                             const QOptTensor *inputs, QOptTensor *results);
/// Describes this thread's last failure of qoptExecutableRun.
const char *qoptExecutableGetError(void);
/// Gives back the memory of a tensor from qoptExecutableRun or
/// qoptModuleReadInputs, and zeroes it.
void qoptTensorRelease(QOptTensor *tensor);
/// Frees the buffers that executables keep to make the next call faster.
void qoptExecutableTrim(void);

/// Writes a shared library for a CPU and its C header, both or neither, as
/// qopt-compile does. `name` prefixes its functions. This runs clang to link.
bool qoptModuleExport(QOptJob *job, QOptModule *module,
                      const QOptCompileOptions *options, const char *name,
                      const char *libraryPath, const char *headerPath);

//===----------------------------------------------------------------------===//
// Comparing schemes
//===----------------------------------------------------------------------===//

/// A part of the flags of `qopt-run --compare`. All but `data` may be zero.
typedef struct {
  QOptCompileOptions compile;
  const char *const *schemes;
  const char *activations;
  const char *criteria;
  const char *data;
  const char *labels;
  const char *calibrationData;
  const char *mask;
  uint32_t batch;
  uint32_t iterations;
  /// Where to write the results in each format.
  const char *textPath;
  const char *jsonPath;
  const char *csvPath;
} QOptCompareOptions;

/// Quantizes a float model under several schemes, and measures each.
bool qoptModuleCompare(QOptJob *job, QOptModule *module,
                       const QOptCompareOptions *options);

#ifdef __cplusplus
} // extern "C"
#endif

#endif // QOPT_C_COMPILER_H
