ssl2_library(ssl2_ledger ssl2_ipc ssl2_failure)
