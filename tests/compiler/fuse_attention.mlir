// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(fuse-attention))' | FileCheck %s

!h = !reprise.rows<step 64 x bf16>
!gain = !reprise.weight<vector 64 x 1 f32>
!kv = !reprise.kv<heads = 1, head_size = 64, k = bf16, v = bf16>

// CHECK-LABEL: @everything
// CHECK-NEXT: %[[Q:.*]], %[[KV:.*]] = reprise.rope_append %arg0, %arg1, %arg2, %arg4, %arg5, %arg6 {epsilon = 5.0
// CHECK-NEXT: %[[Y:.*]], %[[END:.*]] = reprise.attention %[[Q]], %[[KV]], %arg3
// CHECK-NEXT: reprise.return %[[Y]], %[[END]]
reprise.model @everything(%q: !h, %k: !h, %v: !h, %gate: !h, %kv: !kv, %q_gain: !gain, %k_gain: !gain) {
  %q1 = reprise.head_norm %q, %q_gain {epsilon = 0.5 : f32, offset = 1.0 : f32} : (!h, !gain) -> !h
  %k1 = reprise.head_norm %k, %k_gain {epsilon = 0.5 : f32, offset = 1.0 : f32} : (!h, !gain) -> !h
  %q2 = reprise.rope %q1 {frequencies = array<f32: 1.0>, head_size = 64 : i32, scale = 1.0 : f32} : (!h) -> !h
  %k2 = reprise.rope %k1 {frequencies = array<f32: 1.0>, head_size = 64 : i32, scale = 1.0 : f32} : (!h) -> !h
  %kv1 = reprise.kv_append %k2, %v, %kv : (!h, !h, !kv) -> !kv
  %y, %kv2 = reprise.attention %q2, %kv1 {scale = 0.125 : f32} : (!h, !kv) -> (!h, !kv)
  %gated = reprise.sigmoid_gate %y, %gate : (!h, !h) -> !h
  reprise.return %gated, %kv2 : !h, !kv
}

// CHECK-LABEL: @other_rotations_and_a_second_reader
// CHECK-COUNT-2: reprise.rope %
// CHECK-NEXT: reprise.kv_append
// CHECK-NEXT: reprise.attention
// CHECK-NEXT: reprise.sigmoid_gate
reprise.model @other_rotations_and_a_second_reader(%x: !h, %kv: !kv) {
  %q = reprise.rope %x {frequencies = array<f32: 1.0>, head_size = 64 : i32, scale = 1.0 : f32} : (!h) -> !h
  %k = reprise.rope %x {frequencies = array<f32: 0.5>, head_size = 64 : i32, scale = 1.0 : f32} : (!h) -> !h
  %kv1 = reprise.kv_append %k, %x, %kv : (!h, !h, !kv) -> !kv
  %y, %kv2 = reprise.attention %q, %kv1 {scale = 0.125 : f32} : (!h, !kv) -> (!h, !kv)
  %gated = reprise.sigmoid_gate %y, %x : (!h, !h) -> !h
  reprise.return %gated, %y, %kv2 : !h, !h, !kv
}
