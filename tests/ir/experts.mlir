// RUN: reprise-opt %s --split-input-file --verify-diagnostics
// RUN: reprise compile %shapes/small-mixture --random-weights --emit drop-unread-rows | reprise-opt --mlir-print-local-scope | FileCheck %s

// The router and the shared expert's gate are one product, and the last layer's experts see only
// the rows that are read.
// CHECK: reprise.linear {{.*}} -> !reprise.rows<step 25 x f32>
// CHECK: reprise.route {{.*}} {normalises = 1 : i32}
// CHECK: reprise.dispatch {{.*}} -> (!reprise.rows<step 384 x bf16>, !reprise.rows<step 19 x f32>)
// CHECK: reprise.grouped_linear {{.*}} !reprise.groups<24 x <gated 128 x 128 bf16>>) -> !reprise.rows<step 192 x bf16>
// CHECK: reprise.combine
// CHECK: reprise.grouped_linear {{.*}} -> !reprise.rows<read 192 x bf16>

reprise.model @m(%logits: !reprise.rows<step 4 x f32>) {
  // expected-error @+1 {{uses 5 experts of 4}}
  %0:2 = reprise.route %logits {normalises = 1 : i32} : (!reprise.rows<step 4 x f32>) -> (!reprise.rows<step 5 x f32>, !reprise.rows<step 5 x f32>)
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x bf16>
!two = !reprise.rows<step 2 x f32>
reprise.model @m(%x: !x, %experts: !two) {
  // expected-error @+1 {{the table has 2 columns; expected 14}}
  %0:2 = reprise.dispatch %x, %experts {expert_count = 4 : i32} : (!x, !two) -> (!reprise.rows<step 16 x bf16>, !two)
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x bf16>
!two = !reprise.rows<step 2 x f32>
!sorted = !reprise.rows<step 16 x bf16>
reprise.model @m(%x: !x, %experts: !two) {
  // expected-error @+1 {{has a result that only grouped_linear and combine can read}}
  %sorted, %table = reprise.dispatch %x, %experts {expert_count = 4 : i32} : (!x, !two) -> (!sorted, !reprise.rows<step 14 x f32>)
  %0 = reprise.scale %sorted {factor = 2.0 : f32} : (!sorted) -> !sorted
  reprise.return
}

// -----

!sorted = !reprise.rows<step 16 x bf16>
!table = !reprise.rows<step 14 x f32>
!groups = !reprise.groups<4 x <matrix 8 x 8 bf16>>
reprise.model @m(%sorted: !sorted, %table: !table, %groups: !groups) {
  // expected-error @+1 {{needs the table of a dispatch, and rows in its order}}
  %0 = reprise.grouped_linear %sorted, %table, %groups : (!sorted, !table, !groups) -> !sorted
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x bf16>
!two = !reprise.rows<step 2 x f32>
!sorted = !reprise.rows<step 16 x bf16>
!table = !reprise.rows<step 14 x f32>
!groups = !reprise.groups<3 x <matrix 8 x 8 bf16>>
reprise.model @m(%x: !x, %experts: !two, %groups: !groups) {
  %sorted, %table = reprise.dispatch %x, %experts {expert_count = 4 : i32} : (!x, !two) -> (!sorted, !table)
  // expected-error @+1 {{has 3 matrices for 4 experts}}
  %0 = reprise.grouped_linear %sorted, %table, %groups : (!sorted, !table, !groups) -> !sorted
  reprise.return
}

// -----

!x = !reprise.rows<step 8 x bf16>
!two = !reprise.rows<step 2 x f32>
!sorted = !reprise.rows<step 16 x bf16>
!table = !reprise.rows<step 14 x f32>
reprise.model @m(%x: !x, %experts: !two, %shares: !two) {
  %sorted, %table = reprise.dispatch %x, %experts {expert_count = 4 : i32} : (!x, !two) -> (!sorted, !table)
  // expected-error @+1 {{needs a shared expert's result and its gate, or neither}}
  %0 = reprise.combine %sorted, %table, %shares, %x : (!sorted, !table, !two, !x) -> !x
  reprise.return
}
