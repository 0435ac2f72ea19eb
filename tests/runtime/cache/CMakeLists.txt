# The schema may only have been appended to since its release.
add_test(NAME cache_entry_conforms_to_version1
         COMMAND ${FLATC} --conform ${CMAKE_CURRENT_SOURCE_DIR}/released/version1.fbs
                 ${PROJECT_SOURCE_DIR}/runtime/cache/disk/entry.fbs)
