ssl2_test(io_test ssl2_io)
