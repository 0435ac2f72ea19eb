add_library(reprise_retrieval STATIC declaration.cpp embeddings.cpp reranking.cpp retrieval.cpp)
target_link_libraries(reprise_retrieval PUBLIC reprise_scoring)
