// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.plan(merge-prefixes))' | FileCheck %s

// CHECK-LABEL: @independent_prompts
// CHECK-NEXT: %[[EMPTY:.*]] = reprise.start
// CHECK-NEXT: %[[ROOT:.*]] = reprise.extend %[[EMPTY]] tokens [1, 2]
// CHECK-NEXT: %[[FORK:.*]]:2 = reprise.split %[[ROOT]]
// CHECK-NEXT: %[[SHORT:.*]] = reprise.extend %[[FORK]]#0 tokens [3]
// CHECK-NEXT: %[[ON:.*]], %[[HERE:.*]] = reprise.checkpoint %[[SHORT]]
// CHECK-NEXT: %[[LONG:.*]] = reprise.extend %[[ON]] tokens [4, 5]
// CHECK-NEXT: %[[OTHER:.*]] = reprise.extend %[[FORK]]#1 tokens [9]
// CHECK-NEXT: reprise.read_hidden "long" %[[LONG]]
// CHECK-NEXT: reprise.read_hidden "a prefix of it" frozen %[[HERE]]
// CHECK-NEXT: reprise.read_hidden "other" %[[OTHER]]
reprise.plan @independent_prompts {
  %0 = reprise.start
  %1 = reprise.extend %0 tokens [1]
  %2 = reprise.extend %1 tokens [2, 3, 4, 5]
  reprise.read_hidden "long" %2
  %3 = reprise.start
  %4 = reprise.extend %3 tokens [1, 2, 3]
  reprise.read_hidden "a prefix of it" %4
  %5 = reprise.start
  %6 = reprise.extend %5 tokens [1, 2, 9]
  reprise.read_hidden "other" %6
}

// CHECK-LABEL: @through_a_hole
// CHECK-COUNT-1: hole "document"
// CHECK-NEXT: tokens [7]
// CHECK-NOT: hole
reprise.plan @through_a_hole {
  %0 = reprise.start
  %a, %b = reprise.split %0
  %1 = reprise.extend %a hole "document"
  %2 = reprise.extend %b hole "document"
  %3 = reprise.extend %1 tokens [7, 1]
  %4 = reprise.extend %2 tokens [7, 2]
  reprise.read_hidden "a" %3
  reprise.read_hidden "b" %4
}
