add_library(reprise_gguf STATIC settings.cpp)
target_link_libraries(reprise_gguf PUBLIC reprise_checkpoint)
