ssl2_library(ssl2_net ssl2_failure)
