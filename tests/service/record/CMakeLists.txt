ssl2_test(record_test ssl2_record boringssl)
