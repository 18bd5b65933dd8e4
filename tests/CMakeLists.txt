find_package(GTest REQUIRED)

# Tests take far longer to compile than to run, and their hot loops are in the libraries.
add_compile_options($<$<CONFIG:Release>:-O1>)

file(GLOB lists CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(list ${lists})
  get_filename_component(folder ${list} DIRECTORY)
  frit_add_tests(${folder})
endforeach()
