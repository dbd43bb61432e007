/*
 * item.h
 *		The layout of a commit in the queue: record.c writes it and changes.c reads it.
 *
 * An item is a run of sections, unaligned.  Keys stay packed, so that no output
 * function runs in a commit, and come with their types, so that they can still
 * be read after the table has been altered.
 */
#ifndef HC_FEED_ITEM_H
#define HC_FEED_ITEM_H

/* Followed by the OID of each key column's type, and then by the keys. */
typedef struct HcSection
{
	Oid relid;		  /* invalid for every table */
	int column_count; /* 0 for the whole table */
	int key_count;
} HcSection;

/* Followed by the bytes that hc_pack gives. */
typedef struct HcSectionKey
{
	uint32 hash;
	int len;
} HcSectionKey;

#endif
