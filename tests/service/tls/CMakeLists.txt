ssl2_test(tls_test ssl2_tls boringssl)
