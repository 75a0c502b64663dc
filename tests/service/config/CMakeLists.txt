ssl2_test(config_test ssl2_config)
