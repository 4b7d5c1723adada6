# The runner with the library's objects linked in, for sanitised, cross-compiled and static builds.
cmake_minimum_required(VERSION 3.22)
project(onnx_ops_runner LANGUAGES CXX)

add_subdirectory(../.. library EXCLUDE_FROM_ALL)
find_package(Threads REQUIRED)
get_target_property(kernels onnx_ops LINK_LIBRARIES)

add_executable(runner runner.cc $<TARGET_OBJECTS:onnx_ops>)
target_compile_features(runner PRIVATE cxx_std_20)
target_include_directories(runner PRIVATE ../../ort_ext)
target_link_libraries(runner PRIVATE ${kernels} Threads::Threads)
