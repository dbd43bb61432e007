/*
 * tls.h
 *		TLS on the Redis port, with the server's own OpenSSL context.
 */
#ifndef HC_RESP_TLS_H
#define HC_RESP_TLS_H

/* The first byte of a handshake, with which no request starts. */
#define HC_TLS_HANDSHAKE 0x16

typedef struct ssl_st HcTls;

extern void hc_tls_init(void);
extern void hc_tls_reload(void);
extern bool hc_tls_available(void);
extern HcTls *hc_tls_open(pgsocket socket);
extern ssize_t hc_tls_read(HcTls *tls, char *data, int len);
extern ssize_t hc_tls_write(HcTls *tls, const char *data, int len);
extern bool hc_tls_wants_write(HcTls *tls);
extern void hc_tls_close(HcTls *tls);

#endif
