// Damaged attributes in bytecode. The bytes are varints, where n is 2n + 1, and
// 4n + 1 if it is signed.

// DEFINE: %{replace} = %python %S/../Compatibility/Inputs/replace_bytes.py %t
// DEFINE: %{refuse} = not qopt-opt 2>&1 | FileCheck %s --check-prefix

// RUN: qopt-opt %s --emit-bytecode -o %t
func.func private @f() attributes {
  a = #qopt.scheme<i8, symmetric>,
  b = #qopt.method<percentile99>,
  c = #qopt.estimate<1.0 in [0.5, 2.0]>}

// The section of the version.
// RUN: %{replace} 070303 070301 | %{refuse}=ZERO
// ZERO: error: the qopt dialect's version must be at least 1, got 0
// RUN: %{replace} 070303 070305 | %{refuse}=NEWER
// NEWER: error: the file has version 2 of the qopt dialect, and this qopt reads up to 1; use a newer qopt

// The scheme: its code, the mask of its fields, the kind of element, the bits.
// RUN: %{replace} 017E020121 137E020121 | %{refuse}=CODE
// CODE: error: damaged qopt attribute: expected a code below 9, got 9
// RUN: %{replace} 017E020121 017E060121 | %{refuse}=EXTRA
// EXTRA: error: damaged qopt attribute: #qopt.scheme has 8 fields, got 9
// RUN: %{replace} 017E020121 017A020121 | %{refuse}=MISSING
// MISSING: error: damaged qopt attribute: #qopt.scheme lacks its field 0
// RUN: %{replace} 017E020121 017E020F21 | %{refuse}=CASE
// CASE: error: damaged qopt attribute: expected a case below 7, got 7
// RUN: %{replace} 017E020121 017E020125 | %{refuse}=BITS
// BITS: error: damaged qopt attribute: {{.*}}i9

// A double is a zero and its eight bytes. Here 99 becomes 33, and 2 a NaN.
// RUN: %{replace} 0000000000C05840 0000000000804040 | %{refuse}=METHOD
// METHOD: error: damaged qopt attribute: a percentile must be above 50 and at most 100, got 33
// RUN: %{replace} 000000000000000040 00000000000000F87F | %{refuse}=SCORE
// SCORE: error: damaged qopt attribute: a score must be finite
