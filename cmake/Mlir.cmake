# Finds MLIR and defines reprise_mlir: its headers, linked statically and without libLLVM.so.

find_program(REPRISE_LLVM_CONFIG NAMES llvm-config-22 llvm-config-21)
if(REPRISE_LLVM_CONFIG)
  execute_process(COMMAND ${REPRISE_LLVM_CONFIG} --prefix OUTPUT_VARIABLE llvm_prefix
                  OUTPUT_STRIP_TRAILING_WHITESPACE)
endif()
find_package(MLIR CONFIG QUIET HINTS ${llvm_prefix})
if(NOT MLIR_FOUND OR NOT LLVM_VERSION_MAJOR MATCHES "^2[12]$")
  message(FATAL_ERROR "The compiler needs MLIR 21 or 22, which scripts/build.sh installs. Or set "
                      "MLIR_DIR, or pass -DREPRISE_COMPILER=OFF.")
endif()

# Debian's static MLIR libraries name the shared LLVM, which brings z3 and ICU along. What we use
# of them needs only LLVMSupport.
foreach(target IN LISTS MLIR_EXPORTED_TARGETS)
  get_target_property(libraries ${target} INTERFACE_LINK_LIBRARIES)
  if(libraries)
    list(TRANSFORM libraries REPLACE "^LLVM$" LLVMSupport)
    set_target_properties(${target} PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
  endif()
endforeach()
get_target_property(libraries LLVMSupport INTERFACE_LINK_LIBRARIES)
list(FILTER libraries EXCLUDE REGEX "z3|zstd")
set_target_properties(LLVMSupport PROPERTIES INTERFACE_LINK_LIBRARIES "${libraries}")
if(TARGET MLIRRemarkStreamer)
  set_property(TARGET MLIRRemarkStreamer APPEND PROPERTY INTERFACE_LINK_LIBRARIES LLVMRemarks)
endif()

add_library(reprise_mlir INTERFACE)
target_include_directories(reprise_mlir SYSTEM INTERFACE ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS})
target_link_libraries(reprise_mlir INTERFACE MLIRIR MLIRInferTypeOpInterface
                                             MLIRSideEffectInterfaces)

# reprise_tablegen(OUTPUT GENERATOR SOURCE [INCLUDED...]) writes OUTPUT to the current build folder.
function(reprise_tablegen output generator source)
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(
    OUTPUT ${output}
    COMMAND ${MLIR_TABLEGEN_EXE} -gen-${generator} ${includes} -I${PROJECT_SOURCE_DIR}
            -I${PROJECT_BINARY_DIR} --write-if-changed ${CMAKE_CURRENT_SOURCE_DIR}/${source}
            -o ${output}
    DEPENDS ${source} ${ARGN})
endfunction()
