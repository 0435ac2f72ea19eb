# Static, so that the Unicode tables, and with them the token ids, are fixed by the build.
find_path(PCRE2_INCLUDE_DIR pcre2.h REQUIRED)
find_library(PCRE2_LIBRARY NAMES libpcre2-8.a pcre2-8 NAMES_PER_DIR REQUIRED)
find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc NAMES_PER_DIR REQUIRED)

add_library(reprise_tokenizer STATIC
            added_tokens.cpp bpe.cpp nfc.cpp pattern.cpp pre_tokenizer.cpp text_memo.cpp tokenizer.cpp
            tokenizer_file.cpp tokenizer_gguf.cpp tokenizer_json.cpp
            unicode_versions.cpp utf8.cpp vocabulary.cpp)
target_include_directories(reprise_tokenizer SYSTEM PRIVATE ${PCRE2_INCLUDE_DIR}
                                                            ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(reprise_tokenizer PRIVATE reprise_checkpoint ${PCRE2_LIBRARY} ${UTF8PROC_LIBRARY})
