/*
 * sockets.c
 *		Opening the Redis port, and accepting connections on it.
 *
 * Several listeners each bind the port with SO_REUSEPORT, and the kernel
 * spreads connections among them.  It would as gladly share the port with
 * another server of the same system user, so the first listener makes sure
 * that the port is free before any of them binds it that way.
 */
#include "postgres.h"

#include <fcntl.h>
#include <netinet/in.h>
#include <netinet/tcp.h>
#include <sys/resource.h>
#include <unistd.h>

#include "common/ip.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/varlena.h"

#include "resp/resp.h"
#include "resp/sockets.h"
#include "resp/tls.h"

#define CLAIM_POLL_USEC 10000

bool
hc_address_is_loopback(const struct sockaddr *address)
{
	if (address->sa_family == AF_INET)
		return ntohl(((const struct sockaddr_in *) address)->sin_addr.s_addr) >> 24 ==
			   IN_LOOPBACKNET;
	return IN6_IS_ADDR_LOOPBACK(&((const struct sockaddr_in6 *) address)->sin6_addr);
}

char *
hc_address_text(const struct sockaddr *address, socklen_t len)
{
	char host[NI_MAXHOST];
	char port[NI_MAXSERV];

	(void) pg_getnameinfo_all((const struct sockaddr_storage *) address, (int) len, host,
							  sizeof(host), port, sizeof(port), NI_NUMERICHOST | NI_NUMERICSERV);
	return psprintf(address->sa_family == AF_INET6 ? "[%s]:%s" : "%s:%s", host, port);
}

static bool
turn_on(pgsocket fd, int level, int option)
{
	int on = 1;

	return setsockopt(fd, level, option, &on, sizeof(on)) == 0;
}

static bool
set_flags(pgsocket fd)
{
	return pg_set_noblock(fd) && fcntl(fd, F_SETFD, FD_CLOEXEC) == 0;
}

/* PGINVALID_SOCKET if this machine lacks the address, as it may lack IPv6. */
static pgsocket
listen_on(const struct addrinfo *address, bool share)
{
	char *name = hc_address_text(address->ai_addr, address->ai_addrlen);

	if (!hc_address_is_loopback(address->ai_addr) && !hc_tls_available())
		ereport(
			FATAL,
			(errcode(ERRCODE_CONFIG_FILE_ERROR), errmsg("hotcache needs TLS to listen on %s", name),
			 errhint("Turn \"ssl\" on, or keep \"hotcache.resp_listen_addresses\" to loopback.")));

	pgsocket fd = socket(address->ai_family, SOCK_STREAM, 0);

	if (fd != PGINVALID_SOCKET && set_flags(fd) && turn_on(fd, SOL_SOCKET, SO_REUSEADDR) &&
		(!share || turn_on(fd, SOL_SOCKET, SO_REUSEPORT)) &&
		(address->ai_family != AF_INET6 || turn_on(fd, IPPROTO_IPV6, IPV6_V6ONLY)) &&
		bind(fd, address->ai_addr, address->ai_addrlen) == 0 && listen(fd, SOMAXCONN) == 0)
		return fd;

	int level = errno == EAFNOSUPPORT || errno == EADDRNOTAVAIL ? LOG : FATAL;

	ereport(level,
			(errcode_for_socket_access(), errmsg("hotcache could not listen on %s: %m", name)));
	if (fd != PGINVALID_SOCKET)
		close(fd);
	return PGINVALID_SOCKET;
}

static List *
listen_on_host(List *sockets, const char *host, bool share)
{
	struct addrinfo hints = {
		.ai_flags = AI_PASSIVE, .ai_family = AF_UNSPEC, .ai_socktype = SOCK_STREAM};
	struct addrinfo *addresses;
	int error = pg_getaddrinfo_all(strcmp(host, "*") == 0 ? NULL : host,
								   psprintf("%d", hc_resp_port), &hints, &addresses);

	if (error != 0)
		ereport(FATAL, (errcode(ERRCODE_CONFIG_FILE_ERROR),
						errmsg("hotcache could not translate host name \"%s\": %s", host,
							   gai_strerror(error))));

	for (struct addrinfo *address = addresses; address != NULL; address = address->ai_next)
	{
		struct addrinfo *first = addresses;

		/* A hosts file may give one address twice. */
		while (first->ai_addrlen != address->ai_addrlen ||
			   memcmp(first->ai_addr, address->ai_addr, address->ai_addrlen) != 0)
			first = first->ai_next;

		pgsocket fd = first == address ? listen_on(address, share) : PGINVALID_SOCKET;

		if (fd != PGINVALID_SOCKET)
			sockets = lappend_int(sockets, fd);
	}
	pg_freeaddrinfo_all(hints.ai_family, addresses);
	return sockets;
}

static List *
listen_on_all(bool share)
{
	List *sockets = NIL;
	List *hosts;
	ListCell *cell;

	(void) SplitGUCList(pstrdup(hc_resp_listen_addresses), ',', &hosts);
	foreach(cell, hosts)
		sockets = listen_on_host(sockets, lfirst(cell), share);
	if (sockets == NIL)
		ereport(FATAL,
				(errcode(ERRCODE_CONFIG_FILE_ERROR),
				 errmsg("\"hotcache.resp_listen_addresses\" names no address of this machine")));
	return sockets;
}

/* Open the port for one listener, and return its sockets.  Failure is fatal. */
List *
hc_sockets_listen(int listener)
{
	if (hc_resp_workers == 1)
		return listen_on_all(false);

	if (listener == 0 && !hc_resp_port_is_claimed())
	{
		List *trial = listen_on_all(false);
		ListCell *cell;

		foreach(cell, trial)
			close(lfirst_int(cell));
		hc_resp_claim_port();
	}
	while (!hc_resp_port_is_claimed())
	{
		CHECK_FOR_INTERRUPTS();
		pg_usleep(CLAIM_POLL_USEC);
	}
	return listen_on_all(true);
}

/* Make room for connections beside the files that a backend may open; returns for how many. */
int
hc_sockets_reserve(int wanted)
{
	struct rlimit limit;
	rlim_t needed = (rlim_t) wanted + max_files_per_process;

	if (getrlimit(RLIMIT_NOFILE, &limit) != 0)
		elog(ERROR, "getrlimit failed: %m");
	limit.rlim_cur = Max(limit.rlim_cur, Min(needed, limit.rlim_max));
	if (setrlimit(RLIMIT_NOFILE, &limit) != 0)
		elog(ERROR, "setrlimit failed: %m");
	if (limit.rlim_cur >= needed)
		return wanted;

	int granted = Max((int) limit.rlim_cur - max_files_per_process, 1);

	ereport(LOG, (errmsg("hotcache can serve only %d Redis clients in each listener", granted),
				  errhint("Raise the server's limit on open files to %llu.",
						  (unsigned long long) needed)));
	return granted;
}

/* PGINVALID_SOCKET, with errno set, if there is no connection to be had. */
pgsocket
hc_socket_accept(pgsocket listening, SockAddr *peer)
{
	peer->salen = sizeof(peer->addr);

	pgsocket fd = accept(listening, (struct sockaddr *) &peer->addr, &peer->salen);

	if (fd == PGINVALID_SOCKET || (set_flags(fd) && turn_on(fd, IPPROTO_TCP, TCP_NODELAY) &&
								   turn_on(fd, SOL_SOCKET, SO_KEEPALIVE)))
		return fd;

	close(fd);
	errno = ECONNABORTED;
	return PGINVALID_SOCKET;
}
