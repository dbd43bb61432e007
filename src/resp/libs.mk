SHLIB_LINK += -lssl -lcrypto
