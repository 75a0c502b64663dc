ssl2_test(shm_test ssl2_shm)
