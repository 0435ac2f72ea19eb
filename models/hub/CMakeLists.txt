find_package(CURL 7.85 REQUIRED)
find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(reprise_hub STATIC
            cache.cpp download.cpp gguf_choice.cpp http.cpp hub.cpp names.cpp progress.cpp
            remote.cpp settings.cpp)
target_link_libraries(reprise_hub PRIVATE reprise_io CURL::libcurl OpenSSL::Crypto)
