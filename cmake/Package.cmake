# `cmake --install`, and archives through `cpack`.

include(GNUInstallDirs)
install(TARGETS reprise reprise-opt)
install(FILES README.md TYPE DOC)
install(DIRECTORY docs examples TYPE DOC)

set(CPACK_PACKAGE_NAME reprise)
set(CPACK_GENERATOR TGZ)
set(CPACK_STRIP_FILES ON)
include(CPack)
