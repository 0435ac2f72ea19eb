add_library(reprise_builders STATIC architectures.cpp decoder.cpp experts.cpp indexer.cpp llama.cpp
                                    model_builder.cpp mtp.cpp ngrams.cpp qwen3_5.cpp rope.cpp
                                    stream_decoder.cpp streams.cpp tower.cpp tower_files.cpp)
target_link_libraries(reprise_builders PUBLIC reprise_ir reprise_checkpoint reprise_gguf reprise_quantised)
