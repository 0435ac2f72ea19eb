find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(reprise_requests STATIC ${sources})
target_link_libraries(reprise_requests PUBLIC reprise_model_text reprise_cache reprise_images
                                       PRIVATE OpenSSL::Crypto)
