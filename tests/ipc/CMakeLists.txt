ssl2_test(ipc_test ssl2_ipc)
