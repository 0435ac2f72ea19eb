# Every file in profiles/ ships inside the program, under its name. So does the page.
file(GLOB profile_files CONFIGURE_DEPENDS profiles/*.json)
set(profiles "")
foreach(path IN LISTS profile_files)
  cmake_path(GET path STEM LAST_ONLY name)
  file(READ ${path} contents)
  string(APPEND profiles "{\"${name}\", R\"embedded(${contents})embedded\"},\n")
endforeach()
file(READ page/page.html page)
foreach(part IN ITEMS page.css charts.js sections.js)
  file(READ page/${part} contents)
  string(REPLACE "/*${part}*/" "${contents}" page "${page}")
endforeach()
file(GLOB page_files page/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${profile_files} ${page_files})
configure_file(embedded.cpp.in embedded.cpp @ONLY)

target_sources(reprise PRIVATE
  ${CMAKE_CURRENT_BINARY_DIR}/embedded.cpp
  cost_curves.cpp cost_model.cpp page.cpp planned_engine.cpp profile.cpp replay.cpp simulate.cpp summary.cpp table.cpp
  trace.cpp traffic_reader.cpp)

# The policies need neither text nor a device, so that tests can hold them against an engine.
add_library(reprise_policies STATIC
  traffic.cpp policies/bound.cpp policies/llama_cpp.cpp policies/peer_stores.cpp
  policies/fleet.cpp policies/replica.cpp policies/sglang.cpp policies/vllm.cpp)
target_link_libraries(reprise_policies PUBLIC reprise_scheduler PRIVATE reprise_shared_tier)
