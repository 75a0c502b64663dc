ssl2_test(worker_test ssl2_worker)
