// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(fuse-gated-products))' --mlir-print-local-scope | FileCheck %s

!h = !reprise.rows<step 8 x bf16>
!w = !reprise.weight<matrix 8 x 8 bf16>
!t = tensor<8x8xbf16>

// CHECK-LABEL: @gate_rows_come_first
// CHECK: %[[UP:.*]] = reprise.tensor "up"
// CHECK-NEXT: %[[GATE:.*]] = reprise.tensor "gate"
// CHECK-NEXT: %[[W:.*]] = reprise.weight %[[GATE]], %[[UP]] {{.*}} -> !reprise.weight<gated 16 x 8 bf16>
// CHECK-NEXT: %[[Y:.*]] = reprise.linear %arg0, %[[W]]
// CHECK-NEXT: reprise.return %[[Y]]
reprise.model @gate_rows_come_first(%x: !h) {
  %0 = reprise.tensor "up" : !t
  %1 = reprise.weight %0 : (!t) -> !w
  %up = reprise.linear %x, %1 : (!h, !w) -> !h
  %2 = reprise.tensor "gate" : !t
  %3 = reprise.weight %2 : (!t) -> !w
  %gate = reprise.linear %x, %3 : (!h, !w) -> !h
  %y = reprise.silu_gate %up, %gate : (!h, !h) -> !h
  reprise.return %y : !h
}

// CHECK-LABEL: @two_inputs
// CHECK: reprise.silu_gate
reprise.model @two_inputs(%x: !h, %other: !h) {
  %0 = reprise.tensor "w" : !t
  %1 = reprise.weight %0 : (!t) -> !w
  %up = reprise.linear %x, %1 : (!h, !w) -> !h
  %gate = reprise.linear %other, %1 : (!h, !w) -> !h
  %y = reprise.silu_gate %up, %gate : (!h, !h) -> !h
  reprise.return %y : !h
}

!wide = !reprise.rows<step 32 x bf16>

// CHECK-LABEL: @halves_keep_their_encodings
// CHECK: reprise.weight {{.*}} -> !reprise.weight<gated 16 x 32 bf16, q5_1>
// CHECK-NOT: reprise.silu_gate
reprise.model @halves_keep_their_encodings(%x: !wide) {
  %0 = reprise.tensor "up" {packed = "q5_1"} : tensor<8x32xf32>
  %1 = reprise.weight %0 : (tensor<8x32xf32>) -> !reprise.weight<matrix 8 x 32 q5_1>
  %up = reprise.linear %x, %1 : (!wide, !reprise.weight<matrix 8 x 32 q5_1>) -> !h
  %2 = reprise.tensor "gate" : tensor<8x32xf32>
  %3 = reprise.weight %2 : (tensor<8x32xf32>) -> !reprise.weight<matrix 8 x 32 bf16>
  %gate = reprise.linear %x, %3 : (!wide, !reprise.weight<matrix 8 x 32 bf16>) -> !h
  %y = reprise.silu_gate %up, %gate : (!h, !h) -> !h
  reprise.return %y : !h
}
