ssl2_library(ssl2_ipc)
