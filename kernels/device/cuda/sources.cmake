target_sources(reprise_kernels PRIVATE
  device/cuda/cuda_device.cpp device/cuda/fork.cpp device/cuda/gpu.cpp
  device/cuda/pinned_memory.cpp device/cuda/tensor_map.cpp
  ${cuda_forms})
# The CPU's threads flush subnormals, and these products have their bits.
set_source_files_properties(linear/int8_cuda.cu PROPERTIES COMPILE_OPTIONS -ftz=true)
target_compile_definitions(reprise_kernels PUBLIC REPRISE_HAS_CUDA)
target_link_libraries(reprise_kernels PRIVATE CUDA::cudart_static)
