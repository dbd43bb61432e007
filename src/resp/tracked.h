/*
 * tracked.h
 *		Which clients have read which rows, and under what names.
 */
#ifndef HC_RESP_TRACKED_H
#define HC_RESP_TRACKED_H

#include "resp/client.h"

/* Rows whose keys share a hash are invalidated together. */
typedef struct HcRowId
{
	Oid relid;
	uint32 hash;
} HcRowId;

/* The keys of one client. */
typedef struct HcTrackedKeys
{
	HcClient *client;
	dlist_head keys; /* oldest first */
	Size bytes;
} HcTrackedKeys;

/* Hears of a key that is no longer tracked.  It may not change what is. */
typedef void (*HcUntracked)(HcClient *client, HcArg name);

extern bool hc_tracked_add(HcTrackedKeys *owner, HcRowId row, HcArg name);
extern void hc_tracked_remove_row(HcRowId row, HcUntracked untracked);
extern void hc_tracked_trim(HcTrackedKeys *owner, Size bytes, HcUntracked untracked);

#endif
