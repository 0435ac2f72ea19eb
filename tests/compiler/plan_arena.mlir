// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(plan-arena))' | FileCheck %s

!x = !reprise.rows<step 64 x f32>
!h = !reprise.rows<step 64 x bf16>
!part = !reprise.rows<step 8 x bf16>
!w = !reprise.weight<matrix 64 x 64 bf16>
!gain = !reprise.weight<vector 64 x 1 f32>

// CHECK-LABEL: @dead_values_and_the_residual_are_overwritten
// CHECK-SAME: trunk_row_bytes = 512
// CHECK-NEXT: reprise.embed {{.*}} array<i64: 0>
// CHECK-NEXT: reprise.rms_norm {{.*}} array<i64: 256>
// CHECK-NEXT: reprise.linear {{.*}} array<i64: 384>
// CHECK-NEXT: reprise.add_norm {{.*}} array<i64: 256, 0>
reprise.model @dead_values_and_the_residual_are_overwritten(%tokens: !reprise.tokens, %w: !w, %gain: !gain) {
  %x = reprise.embed %tokens, %w : (!reprise.tokens, !w) -> !x
  %h = reprise.rms_norm %x, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !gain) -> !h
  %y = reprise.linear %h, %w : (!h, !w) -> !h
  %h2, %sum = reprise.add_norm %x, %y, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !h, !gain) -> (!h, !x)
  reprise.return %h2, %sum : !h, !x
}

// CHECK-LABEL: @views_and_selects_keep_values_alive
// CHECK-SAME: head_row_bytes = 128 : i64, trunk_row_bytes = 384
reprise.model @views_and_selects_keep_values_alive(%x: !h, %w: !w) {
  %a = reprise.linear %x, %w : (!h, !w) -> !h
  %read = reprise.select %a : (!h) -> !reprise.rows<read 64 x bf16>
  %b = reprise.linear %x, %w : (!h, !w) -> !h
  %view = reprise.columns %b {first = 8 : i32} : (!h) -> !part
  %c = reprise.linear %x, %w : (!h, !w) -> !h
  reprise.return %view, %c : !part, !h
}
