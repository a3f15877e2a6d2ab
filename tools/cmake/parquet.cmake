# The script that unpacks Parquet tables, and the Python that runs it unless the user names another.
configure_file(nodes/io/parquet_to_tar.py ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/parquet_to_tar.py
               COPYONLY)
target_compile_definitions(flowrun_engine PRIVATE FLOWRUN_BUILD_PYTHON="${Python3_EXECUTABLE}")
