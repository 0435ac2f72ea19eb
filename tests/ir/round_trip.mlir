// Every operation, printed and read again: in its own form, then in the generic one.
// RUN: reprise-opt %s | reprise-opt --mlir-print-op-generic | reprise-opt --mlir-print-local-scope | FileCheck %s

!x = !reprise.rows<step 128 x f32>
!h = !reprise.rows<step 128 x bf16>
!qkv = !reprise.rows<step 384 x bf16>
!one = !reprise.rows<step 1 x bf16>
!read = !reprise.rows<read 128 x bf16>
!gain = !reprise.weight<vector 128 x 1 f32>
!scalar = !reprise.weight<vector 1 x 1 f32>
!taps = !reprise.weight<vector 384 x 4 f32>
!matrix = !reprise.weight<matrix 384 x 128 bf16>
!history = !reprise.conv_history<key_heads = 1, value_heads = 1>
!state = !reprise.scan_state<key_heads = 1, value_heads = 1>
!kv = !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>

// CHECK-LABEL: reprise.model @all(
// CHECK-SAME: !reprise.conv_history<key_heads = 1, value_heads = 1>
// CHECK-SAME: !reprise.scan_state<key_heads = 1, value_heads = 1>
// CHECK-SAME: !reprise.kv<heads = 1, head_size = 128, k = bf16, v = bf16>
// CHECK-SAME: attributes {max_positions = 64 : i32, source = "here"}
reprise.model @all(%tokens: !reprise.tokens, %history: !history, %state: !state, %kv: !kv,
                   %gain: !gain, %scalar: !scalar, %taps: !taps)
    attributes {max_positions = 64 : i32, source = "here"} {
  // CHECK: reprise.tensor "w" {fingerprint = 7 : i64} : tensor<768x128xf16>
  %tensor = reprise.tensor "w" {fingerprint = 7 : i64} : tensor<768x128xf16>
  // CHECK: reprise.take_rows {{.*}} {first = 2 : i32, run = 2 : i32, stride = 4 : i32}
  %half = reprise.take_rows %tensor {first = 2 : i32, run = 2 : i32, stride = 4 : i32} : (tensor<768x128xf16>) -> tensor<384x128xf16>
  // CHECK: reprise.weight {{.*}} -> !reprise.weight<matrix 384 x 128 bf16>
  %matrix = reprise.weight %half : (tensor<384x128xf16>) -> !matrix
  // CHECK: reprise.embed {{.*}} -> !reprise.rows<step 128 x f32>
  %x = reprise.embed %tokens, %matrix : (!reprise.tokens, !matrix) -> !x
  // CHECK: reprise.rms_norm {{.*}} {epsilon = 5.000000e-01 : f32, offset = 1.000000e+00 : f32}
  %h = reprise.rms_norm %x, %gain {epsilon = 0.5 : f32, offset = 1.0 : f32} : (!x, !gain) -> !h
  // CHECK: reprise.linear
  %qkv = reprise.linear %h, %matrix : (!h, !matrix) -> !qkv
  // CHECK: reprise.columns {{.*}} {first = 5 : i32}
  %a = reprise.columns %qkv {first = 5 : i32} : (!qkv) -> !one
  // CHECK: reprise.gdn_conv
  %mixed, %new_history = reprise.gdn_conv %qkv, %taps, %history : (!qkv, !taps, !history) -> (!qkv, !history)
  // CHECK: reprise.gdn_scan
  %y, %new_state = reprise.gdn_scan %mixed, %a, %a, %scalar, %scalar, %state : (!qkv, !one, !one, !scalar, !scalar, !state) -> (!h, !state)
  // CHECK: reprise.gated_norm
  %gated = reprise.gated_norm %y, %h, %gain {epsilon = 0.5 : f32} : (!h, !h, !gain) -> !h
  // CHECK: reprise.head_norm
  %normed = reprise.head_norm %gated, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!h, !gain) -> !h
  // CHECK: reprise.rope {{.*}} {frequencies = array<f32: 1.000000e+00, 2.500000e-01>, head_size = 128
  %q = reprise.rope %normed {frequencies = array<f32: 1.0, 0.25>, head_size = 128 : i32, scale = 1.0 : f32} : (!h) -> !h
  // CHECK: reprise.kv_append
  %kv1 = reprise.kv_append %q, %h, %kv : (!h, !h, !kv) -> !kv
  // CHECK: reprise.rope_append
  %q2, %kv2 = reprise.rope_append %q, %h, %h, %kv1, %gain, %gain {epsilon = 0.5 : f32, frequencies = array<f32: 1.0>, offset = 0.0 : f32, scale = 1.0 : f32} : (!h, !h, !h, !kv, !gain, !gain) -> (!h, !kv)
  // CHECK: reprise.attention {{.*}} {scale = 1.250000e-01 : f32}
  %o, %kv3 = reprise.attention %q2, %kv2 {scale = 0.125 : f32} : (!h, !kv) -> (!h, !kv)
  // CHECK: reprise.sigmoid_gate
  %o2 = reprise.sigmoid_gate %o, %h : (!h, !h) -> !h
  // CHECK: reprise.silu_gate
  %o3 = reprise.silu_gate %o2, %h : (!h, !h) -> !h
  // CHECK: reprise.add %
  %sum = reprise.add %x, %o3 : (!x, !h) -> !x
  // CHECK: reprise.add_norm
  %last = reprise.add_norm %sum, %o3, %gain {epsilon = 0.5 : f32, offset = 0.0 : f32} : (!x, !h, !gain) -> !h
  // CHECK: reprise.select {{.*}} -> !reprise.rows<read 128 x bf16>
  %read = reprise.select %last : (!h) -> !read
  // CHECK: reprise.return
  reprise.return %read, %new_history, %new_state, %kv3 : !read, !history, !state, !kv
}
