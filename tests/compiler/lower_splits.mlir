// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.plan(lower-splits))' | FileCheck %s

// CHECK-LABEL: @known_and_unknown_lengths
// CHECK: %{{.*}}, %[[HERE:.*]] = reprise.checkpoint
// CHECK-NEXT: %[[STATE:.*]] = reprise.state_handoff %[[HERE]]
// CHECK-NEXT: %[[KV:.*]] = reprise.kv_splice %[[HERE]] to 3 : !reprise.pages<"bf16">
// CHECK-NEXT: %[[A:.*]] = reprise.resume %[[STATE]], %[[KV]]
// CHECK-NEXT: reprise.extend %[[A]] hole
// CHECK-NEXT: %{{.*}}, %[[LATER:.*]] = reprise.checkpoint
// CHECK-COUNT-2: reprise.kv_splice %[[LATER]] : !reprise.pages
// CHECK: reprise.kv_splice %[[HERE]] to 3
// CHECK-NOT: reprise.split
reprise.plan @known_and_unknown_lengths {
  %0 = reprise.start
  %1 = reprise.extend %0 tokens [1, 2, 3]
  %a, %b, %unused = reprise.split %1
  %2 = reprise.extend %a hole "document"
  %c, %d = reprise.split %2
  reprise.read_hidden "c" %c
  reprise.read_hidden "d" %d
  reprise.read_hidden "b" %b
}
