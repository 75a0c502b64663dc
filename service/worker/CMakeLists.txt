ssl2_library(ssl2_worker ssl2_handover ssl2_io ssl2_ledger ssl2_net ssl2_report ssl2_shm ssl2_tls ssl2_log)
