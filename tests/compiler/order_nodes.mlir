// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.plan(order-nodes))' | FileCheck %s

// CHECK-LABEL: @the_largest_subtree_comes_last
// CHECK: tokens [1]
// CHECK: tokens [5]
// CHECK: tokens [2]
// CHECK: tokens [3]
// CHECK: tokens [4]
reprise.plan @the_largest_subtree_comes_last {
  %0 = reprise.start
  %1 = reprise.extend %0 tokens [1]
  %a, %b = reprise.split %1
  %2 = reprise.extend %a tokens [2]
  %c, %d = reprise.split %2
  %3 = reprise.extend %c tokens [3]
  %5 = reprise.extend %b tokens [5]
  %4 = reprise.extend %d tokens [4]
  reprise.read_hidden "3" %3
  reprise.read_hidden "4" %4
  reprise.read_hidden "5" %5
}
