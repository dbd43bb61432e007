/*
 * feed.h
 *		The change feed's settings, and the worker that sends it.
 */
#ifndef HC_FEED_H
#define HC_FEED_H

#include "datatype/timestamp.h"

extern char *hc_feed_url;
extern char *hc_feed_database;
extern char *hc_feed_secret;
extern char *hc_feed_ca_file;
extern bool hc_feed_delete;
extern int hc_feed_timeout;

typedef struct HcFeedStatus
{
	bool on;				  /* configured, and this is no standby */
	int pid;				  /* 0 while the worker is down */
	uint64 messages;		  /* delivered */
	uint64 errors;			  /* attempts that failed */
	TimestampTz behind_since; /* of the oldest news not yet delivered; DT_NOEND if none */
	int64 lag;				  /* microseconds since then */
	char error[128];		  /* of the last attempt; empty if that worked */
} HcFeedStatus;

extern void hc_feed_init(void);
extern HcFeedStatus hc_feed_status(void);

extern void hc_feed_worker_register(void);
extern PGDLLEXPORT void hc_feed_main(Datum arg);

#endif
