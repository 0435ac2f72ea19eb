find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

reprise_format_encodings(packed_types "<NAME> = <type_id>,")
reprise_format_encodings(packed_encodings "<NAME> = <id>,")
configure_file(encodings.fbs.in encodings.fbs @ONLY)

add_custom_command(
  OUTPUT program_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-all --gen-object-api -I ${CMAKE_CURRENT_BINARY_DIR}
          ${CMAKE_CURRENT_SOURCE_DIR}/program.fbs
  DEPENDS format1.fbs plans.fbs program.fbs weights.fbs ${CMAKE_CURRENT_BINARY_DIR}/encodings.fbs)
add_library(reprise_schema INTERFACE program_generated.h)
target_include_directories(reprise_schema SYSTEM INTERFACE ${FLATBUFFERS_INCLUDE_DIR})

add_library(reprise_program STATIC
  arena_contents.cpp computation_file.cpp costs.cpp digest.cpp expert_layers.cpp format1.cpp mixers.cpp
  places.cpp program.cpp tower.cpp verify.cpp verify_computation.cpp verify_weights.cpp weight_bytes.cpp)
target_link_libraries(reprise_program PUBLIC reprise_schema reprise_io reprise_operations)
