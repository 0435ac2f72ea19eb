find_path(UTF8PROC_INCLUDE_DIR utf8proc.h REQUIRED)
find_library(UTF8PROC_LIBRARY NAMES libutf8proc.a utf8proc NAMES_PER_DIR REQUIRED)

add_library(reprise_template STATIC
  chat_template.cpp conversation.cpp late_systems.cpp layout.cpp spelled_numbers.cpp
  template_files.cpp
  # Reading a template
  jinja/expression_parser.cpp jinja/lexer.cpp jinja/parser.cpp
  # Running it
  jinja/expressions.cpp jinja/limits.cpp jinja/loop.cpp jinja/statements.cpp
  # Python's values
  jinja/formatting.cpp jinja/lookup.cpp jinja/operators.cpp jinja/printing.cpp jinja/strings.cpp
  jinja/text.cpp jinja/unicode.cpp jinja/value.cpp
  # What it can call
  jinja/arguments.cpp jinja/builtins.cpp jinja/filters.cpp jinja/globals.cpp jinja/methods.cpp
  jinja/predicates.cpp jinja/sequence_filters.cpp jinja/string_methods.cpp)
target_include_directories(reprise_template SYSTEM PRIVATE ${UTF8PROC_INCLUDE_DIR})
target_link_libraries(reprise_template PUBLIC reprise_io PRIVATE reprise_checkpoint ${UTF8PROC_LIBRARY})
