/*
 * sockets.h
 *		Opening the Redis port, and accepting connections on it.
 */
#ifndef HC_RESP_SOCKETS_H
#define HC_RESP_SOCKETS_H

#include "libpq/pqcomm.h"
#include "nodes/pg_list.h"

extern List *hc_sockets_listen(int listener);
extern int hc_sockets_reserve(int wanted);
extern pgsocket hc_socket_accept(pgsocket listening, SockAddr *peer);
extern bool hc_address_is_loopback(const struct sockaddr *address);
extern char *hc_address_text(const struct sockaddr *address, socklen_t len);

#endif
