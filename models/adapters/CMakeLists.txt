find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(reprise_adapters STATIC adapter_files.cpp gguf_lora.cpp module_reader.cpp peft.cpp)
target_link_libraries(reprise_adapters PUBLIC reprise_weights PRIVATE reprise_gguf OpenSSL::Crypto)
