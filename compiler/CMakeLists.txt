add_library(reprise_compiler STATIC
  compile.cpp emit.cpp passes.cpp
  passes/drop_unread_rows.cpp passes/fuse_attention.cpp passes/fuse_gated_products.cpp
  passes/fuse_projections.cpp passes/fuse_residual_norms.cpp passes/plan_arena.cpp
  passes/rewriting.cpp)
target_link_libraries(reprise_compiler PUBLIC reprise_program PRIVATE reprise_builders MLIRPass)
