add_library(reprise_compiler STATIC
  compile.cpp compile_plan.cpp context.cpp emit.cpp emit_weights.cpp lowered_ir.cpp passes.cpp plan_ir.cpp
  passes/add_adapter_sites.cpp passes/drop_unread_rows.cpp passes/fuse_attention.cpp passes/fuse_gated_products.cpp
  passes/fuse_projections.cpp passes/fuse_residual_norms.cpp passes/lower_splits.cpp
  passes/plan_arena.cpp passes/remove_dead_state.cpp passes/reshape_plan.cpp passes/rewriting.cpp
  passes/rotate_queries.cpp)
target_link_libraries(reprise_compiler PUBLIC reprise_plan_text reprise_program
                                       PRIVATE reprise_builders MLIRParser MLIRPass)

# With the compiler in it, libreprise opens checkpoints and GGUF files too.
target_sources(reprise_library PRIVATE library_hook.cpp)
target_link_libraries(reprise_library PRIVATE reprise_compiler)
