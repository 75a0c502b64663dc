ssl2_test(shm_test ssl2_shm)
if(SSL2_SANITIZE)
  target_compile_definitions(shm_test PRIVATE SSL2_SANITIZED)
endif()
