# The packer keeps the books of sequences and needs no device.
add_library(reprise_packer STATIC draft_passes.cpp fold_packer.cpp forest.cpp image.cpp
                                  packer.cpp page_packer.cpp)
target_link_libraries(reprise_packer PUBLIC reprise_state reprise_step)

add_library(reprise_executor STATIC
  attribute_lists.cpp bind.cpp bucket_graphs.cpp device_trace.cpp executor.cpp expert_cache.cpp
  expert_room.cpp head_stage.cpp page_moves.cpp page_places.cpp page_window.cpp pinned_slabs.cpp
  image_store.cpp image_tower.cpp speculation.cpp step_inputs.cpp step_memory.cpp)
target_link_libraries(reprise_executor PUBLIC reprise_packer reprise_program reprise_weights)
