// RUN: reprise-opt %s --pass-pipeline='builtin.module(reprise.model(fuse-gated-products,fuse-projections,add-adapter-sites))' | FileCheck %s

!h = !reprise.rows<step 8 x bf16>
!w = !reprise.weight<matrix 8 x 8 bf16>
!t = tensor<8x8xbf16>

// Gate and up share one site, which stands before their SiLU. The head has none.
// CHECK-LABEL: @takes_adapters
// CHECK: %[[BOTH:.*]] = reprise.linear %arg0, %[[W:[^ ]*]]
// CHECK-NEXT: reprise.adapt %arg0, %[[W]], %[[BOTH]] {site = 0 : i32}
// CHECK: reprise.silu_gate
// CHECK-NOT: reprise.adapt
reprise.model @takes_adapters(%x: !h) attributes {reprise.takes_adapters} {
  %0 = reprise.tensor "model.layers.0.mlp.up_proj.weight" : !t
  %1 = reprise.weight %0 : (!t) -> !w
  %up = reprise.linear %x, %1 : (!h, !w) -> !h
  %2 = reprise.tensor "model.layers.0.mlp.gate_proj.weight" : !t
  %3 = reprise.weight %2 : (!t) -> !w
  %gate = reprise.linear %x, %3 : (!h, !w) -> !h
  %y = reprise.silu_gate %up, %gate : (!h, !h) -> !h
  %4 = reprise.tensor "lm_head.weight" : !t
  %5 = reprise.weight %4 : (!t) -> !w
  %logits = reprise.linear %y, %5 : (!h, !w) -> !h
  reprise.return %logits : !h
}

// CHECK-LABEL: @takes_none
// CHECK-NOT: reprise.adapt
reprise.model @takes_none(%x: !h) {
  %0 = reprise.tensor "model.layers.0.mlp.up_proj.weight" : !t
  %1 = reprise.weight %0 : (!t) -> !w
  %up = reprise.linear %x, %1 : (!h, !w) -> !h
  reprise.return %up : !h
}
