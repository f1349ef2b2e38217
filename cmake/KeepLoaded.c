//===- KeepLoaded.c - Keeps libraries loaded until leaks are sought -------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// What the globals of a Vulkan driver hold would pass for a leak once the
// loader had unloaded it, and a report could not name the driver's functions.
int dlclose(void *library) { return 0; }
