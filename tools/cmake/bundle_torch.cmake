# An install script. Copies the CPU library of the LibTorch in `torch`, and all that it needs apart
# from the system's own libraries, into lib/flowrun, with their licences.
set(library "${torch}/lib/libtorch_cpu.so")
file(GET_RUNTIME_DEPENDENCIES LIBRARIES "${library}" RESOLVED_DEPENDENCIES_VAR needed
     CONFLICTING_DEPENDENCIES_PREFIX conflicting POST_EXCLUDE_REGEXES "^(/usr)?/lib(64)?/[^p]")
file(INSTALL "${library}" ${needed} DESTINATION "${CMAKE_INSTALL_PREFIX}/lib/flowrun"
     FOLLOW_SYMLINK_CHAIN USE_SOURCE_PERMISSIONS)
file(GLOB_RECURSE licences "${torch}/../torch-*.dist-info/LICENSE"
     "${torch}/../torch-*.dist-info/NOTICE")
file(INSTALL ${licences} DESTINATION "${CMAKE_INSTALL_PREFIX}/share/doc/flowrun/libtorch")
