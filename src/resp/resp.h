/*
 * resp.h
 *		The Redis-protocol port: its settings, and what its workers share.
 */
#ifndef HC_RESP_H
#define HC_RESP_H

extern int hc_resp_port;
extern char *hc_resp_listen_addresses;
extern char *hc_resp_database;
extern char *hc_resp_roles;
extern int hc_resp_workers;
extern int hc_resp_readers;
extern int hc_resp_max_clients;
extern int hc_resp_max_reply;	 /* kB */
extern int hc_resp_idle_timeout; /* seconds */
extern int hc_resp_read_timeout; /* milliseconds */
extern bool hc_resp_require_tls;

#define HC_RESP_MAX_READERS 64

extern void hc_resp_init(void);

extern bool hc_resp_port_is_claimed(void);
extern void hc_resp_claim_port(void);
extern void hc_resp_report_clients(int listener, int count);
extern int hc_resp_count_clients(void);

#endif
