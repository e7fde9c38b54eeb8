# Links a target with the libjpeg that find_package has found, and with no other at run time.
#
# Linux gives a module any library of the wanted name that the process has already loaded.
# torchvision's wheels load a libjpeg.so.62 or .8 of their own, which may lack functions that we
# call. So a shared library is asked for by its path. The linker records the name that a library
# gives itself, so we link with an empty one whose name is that path.
function(link_jpeg target)
  get_target_property(library JPEG::JPEG LOCATION)
  file(REAL_PATH ${library} library)
  string(REGEX MATCH "^.*/libjpeg\\.so\\.[0-9]+" path ${library})  # which outlasts an upgrade
  if(CMAKE_CROSSCOMPILING OR NOT EXISTS "${path}")
    target_link_libraries(${target} PRIVATE JPEG::JPEG)
    return()
  endif()
  file(CONFIGURE OUTPUT empty.cpp CONTENT "")
  add_library(jpeg_by_path SHARED ${CMAKE_CURRENT_BINARY_DIR}/empty.cpp)
  set_target_properties(jpeg_by_path PROPERTIES NO_SONAME ON)
  target_link_options(jpeg_by_path PRIVATE LINKER:-soname,${path})
  add_dependencies(${target} jpeg_by_path)
  target_include_directories(${target} SYSTEM PRIVATE ${JPEG_INCLUDE_DIRS})
  target_link_libraries(${target} PRIVATE
    -Wl,--push-state,--no-as-needed $<TARGET_FILE:jpeg_by_path> -Wl,--pop-state)
endfunction()
