/*
 * tls.c
 *		TLS on the Redis port, with the server's own OpenSSL context.
 *
 * Sharing the context makes every ssl_* setting apply, and needs no second
 * prompt for the key's passphrase.  The server keeps it private but shows it
 * to a hook, before it knows whether the context will load.  It frees one that
 * fails, so the context in use is the newest that has not been freed.
 */
#include "postgres.h"

#include <openssl/err.h>
#include <openssl/ssl.h>

#include "libpq/libpq.h"
#include "postmaster/postmaster.h"
#include "utils/memutils.h"

#include "resp/tls.h"

static openssl_tls_init_hook_typ next_init_hook;
static List *contexts = NIL; /* oldest first */

static void
forget_context(void *context, void *data, CRYPTO_EX_DATA *all_data, int index, long argl,
			   void *argp)
{
	contexts = list_delete_ptr(contexts, context);
}

static void
remember_context(SSL_CTX *context, bool is_server_start)
{
	MemoryContext caller = MemoryContextSwitchTo(TopMemoryContext);

	contexts = lappend(contexts, context);
	MemoryContextSwitchTo(caller);
	next_init_hook(context, is_server_start);
}

/* Call while preloading, which is before the postmaster makes its context. */
void
hc_tls_init(void)
{
	if (SSL_CTX_get_ex_new_index(0, NULL, NULL, NULL, forget_context) < 0)
		elog(ERROR, "could not register a callback with OpenSSL");
	next_init_hook = openssl_tls_init_hook;
	openssl_tls_init_hook = remember_context;
}

/* Follow a change of settings or certificate, as the postmaster does. */
void
hc_tls_reload(void)
{
	if (EnableSSL)
		(void) secure_initialize(false);
}

bool
hc_tls_available(void)
{
	return EnableSSL && contexts != NIL;
}

/* The handshake happens in the first reads.  NULL on failure. */
HcTls *
hc_tls_open(pgsocket socket)
{
	SSL *tls = SSL_new(llast(contexts));

	if (tls == NULL || SSL_set_fd(tls, socket) != 1)
	{
		SSL_free(tls);
		return NULL;
	}
	SSL_set_mode(tls, SSL_MODE_ENABLE_PARTIAL_WRITE | SSL_MODE_RELEASE_BUFFERS);
	SSL_set_accept_state(tls);
	return tls;
}

/* Put the result of a transfer in the terms of recv() and send(). */
static ssize_t
transferred(SSL *tls, int result)
{
	if (result > 0)
		return result;

	int error = SSL_get_error(tls, result);
	bool retry = error == SSL_ERROR_WANT_READ || error == SSL_ERROR_WANT_WRITE;

	/* OpenSSL forbids writing to a connection that has failed. */
	if (!retry)
		SSL_set_quiet_shutdown(tls, 1);
	errno = retry ? EAGAIN : ECONNRESET;
	return -1;
}

/* With room for a whole record, 16 kB, this leaves nothing unread inside OpenSSL. */
ssize_t
hc_tls_read(HcTls *tls, char *data, int len)
{
	ERR_clear_error();
	return transferred(tls, SSL_read(tls, data, len));
}

ssize_t
hc_tls_write(HcTls *tls, const char *data, int len)
{
	ERR_clear_error();
	return transferred(tls, SSL_write(tls, data, len));
}

/* A read, too, may have to wait until the socket can be written. */
bool
hc_tls_wants_write(HcTls *tls)
{
	return SSL_want_write(tls);
}

void
hc_tls_close(HcTls *tls)
{
	(void) SSL_shutdown(tls);
	SSL_free(tls);
}
