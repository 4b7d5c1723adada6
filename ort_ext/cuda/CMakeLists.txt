if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES AND NOT DEFINED ENV{CUDAARCHS})
  set(CMAKE_CUDA_ARCHITECTURES 80-real 90)  # machine code for both, and PTX for later GPUs
endif()
enable_language(CUDA)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_STANDARD 20)
set(CMAKE_CUDA_EXTENSIONS OFF)
if(CMAKE_VERSION VERSION_LESS 3.25.2)  # the first to know that nvcc has C++20
  set(CMAKE_CUDA20_STANDARD_COMPILE_OPTION -std=c++20)
endif()

file(GLOB cuda_sources CONFIGURE_DEPENDS *.cu kernels/*.cu)
add_library(kernels_CUDA OBJECT ${cuda_sources})
add_dependencies(kernels_CUDA generated_sources)
target_compile_options(kernels_CUDA PRIVATE
                       --expt-relaxed-constexpr --fmad=false -Xcompiler=-Wall,-Wextra)
target_sources(onnx_ops PRIVATE $<TARGET_OBJECTS:kernels_CUDA>)

# The static runtime looks for the driver at its first call, so the library loads without one.
find_library(ONNX_OPS_CUDART cudart_static REQUIRED
             HINTS ${CMAKE_CUDA_IMPLICIT_LINK_DIRECTORIES} ${CMAKE_CUDA_COMPILER_TOOLKIT_ROOT}/lib)
target_link_libraries(onnx_ops PRIVATE ${ONNX_OPS_CUDART} ${CMAKE_DL_LIBS} rt pthread)
