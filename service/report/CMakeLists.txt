ssl2_library(ssl2_report ssl2_log ssl2_net ssl2_schemas)
