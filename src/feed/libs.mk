SHLIB_LINK += -lcurl -lhiredis -lcrypto
