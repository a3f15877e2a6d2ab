# Installing and packaging. The build folder has the same layout: bin, lib, share/flowrun/graphs.
file(MAKE_DIRECTORY ${PROJECT_BINARY_DIR}/share/flowrun)
file(CREATE_LINK ${PROJECT_SOURCE_DIR}/graphs ${PROJECT_BINARY_DIR}/share/flowrun/graphs SYMBOLIC)

set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME flowrun)
set(installed flowrun graphdot flowrun_core flowrun_engine flowrun_device_standin)
foreach(module flowrun_device_cuda flowrun_python)
  if(TARGET ${module})
    list(APPEND installed ${module})
  endif()
endforeach()

# The LibTorch of the build comes first, since CUDA and Python need the rest of it.
set(search_path "$ORIGIN/../lib" "${FLOWRUN_TORCH}/lib" "$ORIGIN/../lib/flowrun")
# The build uses it too: CMake would pad a path of its own with empty entries, which mean the
# working directory.
set_target_properties(${installed} PROPERTIES BUILD_WITH_INSTALL_RPATH ON
  INSTALL_RPATH "${search_path}" INSTALL_RPATH_USE_LINK_PATH ON)
install(TARGETS ${installed} RUNTIME DESTINATION bin LIBRARY DESTINATION lib)
install(FILES ${bridge_files} DESTINATION lib/flowrun_bridge)
install(FILES ${tbb_link} ${engine_scripts}
        DESTINATION lib OPTIONAL)
foreach(header IN LISTS public_headers)
  cmake_path(GET header PARENT_PATH folder)
  install(FILES ${header} DESTINATION include/flowrun/${folder})
endforeach()
install(DIRECTORY graphs DESTINATION share/flowrun)
install(FILES tools/convert_encodec_pytorch.py tools/convert_tables.py tools/convert_vocos.py
              tools/flowrun.sbatch
        DESTINATION share/flowrun)
install(DIRECTORY docs DESTINATION share/doc/flowrun)
install(FILES README.md LICENSE DESTINATION share/doc/flowrun)

flowrun_write_config(${PROJECT_BINARY_DIR}/to_install ../include/flowrun)
install(DIRECTORY ${package_folder} DESTINATION lib/cmake PATTERN flowrunConfig.cmake EXCLUDE)
install(FILES ${PROJECT_BINARY_DIR}/to_install/flowrunConfig.cmake DESTINATION lib/cmake/flowrun)

# A package must run on a machine without LibTorch, so it carries what the CPU needs of it.
install(CODE "set(torch [[${FLOWRUN_TORCH}]])" COMPONENT libtorch EXCLUDE_FROM_ALL)
install(SCRIPT ${CMAKE_CURRENT_LIST_DIR}/bundle_torch.cmake COMPONENT libtorch EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Trains neural audio and image models from a TOML graph")
set(CPACK_COMPONENTS_ALL flowrun libtorch)
set(CPACK_COMPONENTS_GROUPING ALL_COMPONENTS_IN_ONE)
set(CPACK_ARCHIVE_COMPONENT_INSTALL ON)
set(CPACK_COMPONENT_INCLUDE_TOPLEVEL_DIRECTORY ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_PACKAGE_MAINTAINER "The flowrun project")
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "graphviz, curl, ffmpeg")
# The package is named after the library's version.
file(GLOB simdjson_package "${containers_simdjson_LIBDIR}/libsimdjson.so.*.*")
string(REGEX REPLACE ".*[.]so[.]([0-9]+)[.].*" "libsimdjson\\1" simdjson_package "${simdjson_package}")
set(CPACK_DEBIAN_PACKAGE_DEPENDS "libtbb12, libfmt${fmt_VERSION_MAJOR}, libtomlplusplus3, \
libxxhash0, libsndfile1, libsamplerate0, libsoxr0, libmpg123-0, libvorbis0a, libopusfile0, zlib1g, \
libflac12 | libflac14, libjpeg62-turbo | libjpeg-turbo8, libspng0, libwebpdemux2, libtiff6, libstb0, \
libexif12, libarchive13, libisal2, libcsv3, ${simdjson_package}, libsentencepiece0, libglib2.0-0")
include(CPack)
