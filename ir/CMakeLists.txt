reprise_format_encodings(packed_encodings [[I32EnumCase<"<symbol>", <id>, "<name>">,]])
configure_file(packed_encodings.td.in packed_encodings.td @ONLY)

set(types types.td weight_types.td ${CMAKE_CURRENT_BINARY_DIR}/packed_encodings.td)
set(operations model_ops.td expert_ops.td image_ops.td sparse_ops.td stream_ops.td weight_ops.td)
set(generated)
foreach(part IN ITEMS dialect enum attrdef typedef op)
  reprise_tablegen(${part}.h.inc ${part}-decls ${operations} ${types})
  reprise_tablegen(${part}.cpp.inc ${part}-defs ${operations} ${types})
  list(APPEND generated ${part}.h.inc ${part}.cpp.inc)
endforeach()
reprise_tablegen(plan_op.h.inc op-decls plan_ops.td ${types})
reprise_tablegen(plan_op.cpp.inc op-defs plan_ops.td ${types})

add_library(reprise_ir STATIC dialect.cpp expert_verifiers.cpp image_verifiers.cpp plan_ops.cpp
                              plan_verifiers.cpp sparse_verifiers.cpp stream_verifiers.cpp verifiers.cpp
                              weight_verifiers.cpp ${generated} plan_op.h.inc plan_op.cpp.inc)
target_link_libraries(reprise_ir PUBLIC reprise_mlir)
# GCC takes the optionals of the generated parsers for uninitialised.
set_source_files_properties(dialect.cpp PROPERTIES COMPILE_OPTIONS -Wno-maybe-uninitialized)
