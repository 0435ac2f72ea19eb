// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(drop-unread-rows))' | FileCheck %s

!h = !reprise.rows<step 64 x bf16>
!read = !reprise.rows<read 64 x bf16>
!w = !reprise.weight<matrix 64 x 64 bf16>
!kv = !reprise.kv<heads = 1, head_size = 64, k = bf16, v = bf16>

// Later tokens need every row's key, so the first product stays where it is.
// CHECK-LABEL: @up_to_the_last_state
// CHECK-NEXT: %[[K:.*]] = reprise.linear {{.*}} -> !step_64_bf16
// CHECK-NEXT: reprise.kv_append %[[K]]
// CHECK-NEXT: %[[FEW:.*]] = reprise.select %[[K]]
// CHECK-NEXT: %[[UP:.*]] = reprise.linear %[[FEW]]{{.*}} -> !read_64_bf16
// CHECK-NEXT: %[[Y:.*]] = reprise.silu_gate %[[UP]], %[[FEW]]
// CHECK-NEXT: reprise.return %[[Y]]
reprise.model @up_to_the_last_state(%x: !h, %w: !w, %kv: !kv) {
  %k = reprise.linear %x, %w : (!h, !w) -> !h
  %new_kv = reprise.kv_append %k, %x, %kv : (!h, !h, !kv) -> !kv
  %up = reprise.linear %k, %w : (!h, !w) -> !h
  %y = reprise.silu_gate %up, %k : (!h, !h) -> !h
  %read = reprise.select %y : (!h) -> !read
  reprise.return %read, %new_kv : !read, !kv
}
