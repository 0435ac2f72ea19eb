// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(fuse-residual-norms))' | FileCheck %s

!x = !reprise.rows<step 8 x f32>
!h = !reprise.rows<step 8 x bf16>
!gain = !reprise.weight<vector 8 x 1 f32>

// CHECK-LABEL: @the_last_sum_is_not_stored
// CHECK-NEXT: %[[H:.*]], %[[SUM:.*]] = reprise.add_norm %arg0, %arg1, %arg2
// CHECK-NEXT: %[[Y:[a-z_0-9]*]] = reprise.add_norm %[[SUM]], %[[H]], %arg2
// CHECK-NEXT: reprise.return %[[Y]]
reprise.model @the_last_sum_is_not_stored(%x: !x, %addend: !h, %gain: !gain) {
  %x1 = reprise.add %x, %addend : (!x, !h) -> !x
  %h = reprise.rms_norm %x1, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !gain) -> !h
  %x2 = reprise.add %x1, %h : (!x, !h) -> !x
  %y = reprise.rms_norm %x2, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !gain) -> !h
  reprise.return %y : !h
}

// CHECK-LABEL: @the_sum_is_needed_earlier
// CHECK-NOT: reprise.add_norm
reprise.model @the_sum_is_needed_earlier(%x: !x, %addend: !h, %gain: !gain) {
  %x1 = reprise.add %x, %addend : (!x, !h) -> !x
  %x2 = reprise.add %x1, %addend : (!x, !h) -> !x
  %y = reprise.rms_norm %x1, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !gain) -> !h
  reprise.return %y, %x2 : !h, !x
}
