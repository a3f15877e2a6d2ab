# The scripts that the engine starts, and the Python that runs them unless the user names another.
set(engine_scripts nodes/io/parquet_to_tar.py nodes/eval/pesq_scores.py)
foreach(script IN LISTS engine_scripts)
  configure_file(${script} ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/ COPYONLY)
endforeach()
target_compile_definitions(flowrun_engine PRIVATE FLOWRUN_BUILD_PYTHON="${Python3_EXECUTABLE}")
