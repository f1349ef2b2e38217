//===- Pool.c - Buffers that are reused across calls ----------------------===//
//
// SPDX-License-Identifier: Apache-2.0 WITH LLVM-exception
//
//===----------------------------------------------------------------------===//

// malloc returns large buffers to the system, so that every call of a model
// would fault their pages in again. The pool keeps them instead, in classes of
// size, and frees those that no recent call has used.

#define _DEFAULT_SOURCE
#include "Runtime.h"

#include <sched.h>
#include <stdatomic.h>
#include <stdlib.h>
#include <sys/mman.h>

enum {
  /// Classes grow by a quarter, a fifth, a sixth and a seventh in turn.
  ClassesPerDoubling = 4,
  MinSizeLog2 = 8,
  MaxSizeLog2 = 46,
  NumClasses = (MaxSizeLog2 - MinSizeLog2) * ClassesPerDoubling + 1,
  /// A buffer is freed after a whole period of this many calls without use.
  CallsPerPeriod = 64,
  HugePageBytes = 2 << 20,
};

/// What precedes a buffer.
typedef struct Block {
  /// Its place on a call's list, while it is in use.
  _Alignas(QOPT_POOL_ALIGNMENT) QOptLink link;
  struct Block *nextIdle;
  uint64_t lastPeriod;
  unsigned sizeClass;
} Block;

/// The idle blocks of each class, most recently used first.
static Block *idle[NumClasses];
static uint64_t numCalls;
static size_t heldBytes;
static size_t peakBytes;
static atomic_flag isLocked = ATOMIC_FLAG_INIT;

static void lock(void) {
  while (atomic_flag_test_and_set_explicit(&isLocked, memory_order_acquire))
    sched_yield();
}

static void unlock(void) {
  atomic_flag_clear_explicit(&isLocked, memory_order_release);
}

/// Returns the smallest class that holds `bytes`.
static unsigned getClass(size_t bytes) {
  if (bytes <= 1 << MinSizeLog2)
    return 0;
  unsigned log2 = 63 - __builtin_clzll(bytes - 1);
  unsigned quarter = ((bytes - 1) >> (log2 - 2)) - ClassesPerDoubling;
  return (log2 - MinSizeLog2) * ClassesPerDoubling + quarter + 1;
}

static size_t getCapacity(unsigned sizeClass) {
  return (size_t)(ClassesPerDoubling + sizeClass % ClassesPerDoubling)
         << (MinSizeLog2 - 2 + sizeClass / ClassesPerDoubling);
}

static Block *createBlock(unsigned sizeClass) {
  size_t bytes = sizeof(Block) + getCapacity(sizeClass);
  int isHuge = bytes >= 2 * (size_t)HugePageBytes;
  void *memory = NULL;
  if (posix_memalign(&memory, isHuge ? HugePageBytes : _Alignof(Block), bytes))
    return NULL;
  if (isHuge)
    madvise(memory, bytes, MADV_HUGEPAGE);
  Block *block = memory;
  block->sizeClass = sizeClass;
  heldBytes += getCapacity(sizeClass);
  if (heldBytes > peakBytes)
    peakBytes = heldBytes;
  return block;
}

/// Takes an idle block of `sizeClass`, or of up to twice that size.
static Block *takeIdle(unsigned sizeClass) {
  for (unsigned i = sizeClass;
       i <= sizeClass + ClassesPerDoubling && i < NumClasses; ++i) {
    Block *block = idle[i];
    if (block) {
      idle[i] = block->nextIdle;
      return block;
    }
  }
  return NULL;
}

static void detach(QOptLink *link) {
  link->previous->next = link->next;
  link->next->previous = link->previous;
  link->previous = link->next = link;
}

static void makeIdle(Block *block) {
  detach(&block->link);
  block->lastPeriod = numCalls / CallsPerPeriod;
  block->nextIdle = idle[block->sizeClass];
  idle[block->sizeClass] = block;
}

static void freeIdleBefore(uint64_t period) {
  for (unsigned i = 0; i < NumClasses; ++i) {
    Block **slot = &idle[i];
    while (*slot && (*slot)->lastPeriod >= period)
      slot = &(*slot)->nextIdle;
    while (*slot) {
      Block *block = *slot;
      *slot = block->nextIdle;
      heldBytes -= getCapacity(i);
      free(block);
    }
  }
}

void *qoptPoolAcquire(size_t bytes, QOptLink *list) {
  if (bytes > (size_t)1 << MaxSizeLog2)
    return NULL;
  unsigned sizeClass = getClass(bytes);
  lock();
  Block *block = takeIdle(sizeClass);
  if (!block)
    block = createBlock(sizeClass);
  if (!block) {
    freeIdleBefore(UINT64_MAX);
    block = createBlock(sizeClass);
  }
  if (block) {
    QOptLink *link = &block->link;
    link->previous = list ? list : link;
    link->next = list ? list->next : link;
    link->previous->next = link->next->previous = link;
  }
  unlock();
  return block ? block + 1 : NULL;
}

void qoptPoolRelease(void *buffer) {
  if (!buffer)
    return;
  lock();
  makeIdle((Block *)buffer - 1);
  unlock();
}

int qoptPoolClaim(void *buffer, QOptLink *list) {
  // From the oldest, since results are mostly made in their order.
  for (QOptLink *link = list->previous; link != list; link = link->previous) {
    if ((Block *)link + 1 == buffer) {
      detach(link);
      return 1;
    }
  }
  return 0;
}

void qoptPoolEndCall(QOptLink *list) {
  lock();
  while (list->next != list)
    makeIdle((Block *)list->next);
  if (++numCalls % CallsPerPeriod == 0)
    freeIdleBefore(numCalls / CallsPerPeriod - 1);
  unlock();
}

void qoptPoolTrim(void) {
  lock();
  freeIdleBefore(UINT64_MAX);
  unlock();
}

size_t qoptPoolGetPeak(void) {
  lock();
  size_t bytes = peakBytes;
  unlock();
  return bytes;
}

size_t qoptPoolResetPeak(void) {
  lock();
  size_t bytes = peakBytes = heldBytes;
  unlock();
  return bytes;
}
