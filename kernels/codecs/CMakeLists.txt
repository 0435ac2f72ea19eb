add_library(reprise_codecs STATIC blocks.cpp seeded_blocks.cpp)
set_source_files_properties(blocks.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-trapping-math")
