find_package(OpenSSL 3 REQUIRED COMPONENTS Crypto)

add_library(reprise_images STATIC decoding.cpp image_reader.cpp jpeg.cpp png.cpp resize.cpp webp.cpp)
target_link_libraries(reprise_images PUBLIC reprise_io reprise_packer PRIVATE OpenSSL::Crypto)
set_source_files_properties(resize.cpp PROPERTIES COMPILE_OPTIONS -O3)

foreach(name IN ITEMS exif jpeg png webpdemux webp)
  find_library(REPRISE_LIB${name} ${name} REQUIRED)
  target_link_libraries(reprise_images PRIVATE ${REPRISE_LIB${name}})
endforeach()
