# NumPy comes with the Python package's dependencies.
if(FRIT_BUILD_PYTHON)
  add_test(NAME catalogue COMMAND python3 ${CMAKE_CURRENT_SOURCE_DIR}/catalogue_test.py)
  set_property(TEST catalogue PROPERTY ENVIRONMENT
    FRIT_PROGRAM=$<TARGET_FILE:frit_program> PYTHONPATH=${PROJECT_SOURCE_DIR}/.deps/python)
endif()
