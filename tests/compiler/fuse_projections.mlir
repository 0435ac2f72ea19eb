// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(fuse-projections))' --mlir-print-local-scope | FileCheck %s

!h = !reprise.rows<step 8 x bf16>
!odd = !reprise.rows<step 3 x bf16>
!w = !reprise.weight<matrix 8 x 8 bf16>
!t = tensor<8x8xbf16>

// A product with a bias, and one that would leave the next view unaligned, stay apart.
// CHECK-LABEL: @shared_input
// CHECK: %[[Q:.*]] = reprise.tensor "q"
// CHECK-NEXT: %[[K:.*]] = reprise.tensor "k"
// CHECK-NEXT: %[[W:.*]] = reprise.weight %[[Q]], %[[K]] {{.*}} -> !reprise.weight<matrix 16 x 8 bf16>
// CHECK-NEXT: %[[ALL:.*]] = reprise.linear %arg0, %[[W]]
// CHECK-NEXT: %[[FIRST:.*]] = reprise.columns %[[ALL]] {first = 0
// CHECK-NEXT: %[[SECOND:.*]] = reprise.columns %[[ALL]] {first = 8
// CHECK-COUNT-2: reprise.linear
// CHECK-NEXT: reprise.return %[[FIRST]], %{{.*}}, %[[SECOND]]
reprise.model @shared_input(%x: !h, %bias: !reprise.weight<vector 8 x 1 f32>) {
  %0 = reprise.tensor "q" : !t
  %1 = reprise.weight %0 : (!t) -> !w
  %q = reprise.linear %x, %1 : (!h, !w) -> !h
  %2 = reprise.tensor "odd" : tensor<3x8xbf16>
  %3 = reprise.weight %2 : (tensor<3x8xbf16>) -> !reprise.weight<matrix 3 x 8 bf16>
  %odd = reprise.linear %x, %3 : (!h, !reprise.weight<matrix 3 x 8 bf16>) -> !odd
  %4 = reprise.tensor "k" : !t
  %5 = reprise.weight %4 : (!t) -> !w
  %k = reprise.linear %x, %5 : (!h, !w) -> !h
  %6 = reprise.weight %4 : (!t) -> !w
  %biased = reprise.linear %x, %6, %bias : (!h, !w, !reprise.weight<vector 8 x 1 f32>) -> !h
  reprise.return %q, %odd, %k, %biased : !h, !odd, !h, !h
}

!wide = !reprise.rows<step 32 x bf16>
!eight = !reprise.rows<step 8 x bf16>
!four_bits = !reprise.weight<matrix 8 x 32 q4_0>
!eight_bits = !reprise.weight<matrix 8 x 32 q8_0>

// CHECK-LABEL: @one_product_for_each_encoding
// CHECK-DAG: -> !reprise.weight<matrix 16 x 32 q4_0>
// CHECK-DAG: -> !reprise.weight<matrix 8 x 32 q8_0>
reprise.model @one_product_for_each_encoding(%x: !wide) {
  %t = reprise.tensor "t" : tensor<8x32xbf16>
  %0 = reprise.weight %t : (tensor<8x32xbf16>) -> !four_bits
  %1 = reprise.weight %t : (tensor<8x32xbf16>) -> !eight_bits
  %2 = reprise.weight %t : (tensor<8x32xbf16>) -> !four_bits
  %a = reprise.linear %x, %0 : (!wide, !four_bits) -> !eight
  %b = reprise.linear %x, %1 : (!wide, !eight_bits) -> !eight
  %c = reprise.linear %x, %2 : (!wide, !four_bits) -> !eight
  reprise.return %a, %b, %c : !eight, !eight, !eight
}
