ssl2_library(ssl2_supervisor ssl2_config ssl2_io ssl2_log ssl2_net)
