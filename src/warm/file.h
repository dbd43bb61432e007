/*
 * file.h
 *		The file of saved keys.
 */
#ifndef HC_WARM_FILE_H
#define HC_WARM_FILE_H

#include "port/pg_crc32c.h"

#include "store/entry.h"
#include "warm/load.h"

#define HC_KEY_FILE "hotcache.keys"

typedef struct HcSavedKey
{
	uint16 heat;
	uint16 len;
	uint16 head;	   /* of a list: how many items it was to hold */
	uint16 with_total; /* of a list */
	char data[FLEXIBLE_ARRAY_MEMBER];
} HcSavedKey;

static inline Size
hc_saved_key_size(int len)
{
	return SHORTALIGN(offsetof(HcSavedKey, data) + len);
}

/* Whose keys a block holds.  They mean something only to a table with this fingerprint. */
typedef struct HcKeySource
{
	uint64 fingerprint;
	Oid database;
	Oid relid;
} HcKeySource;

/* Keys of one table's rows, or of one index's lists.  Only the used part is in the file. */
typedef struct HcKeyBlock
{
	pg_crc32c crc; /* of all that follows */
	uint32 bytes;  /* used of "keys" */
	HcKeySource source;
	Oid index; /* invalid for rows */
	uint32 count;
	char keys[16384]; /* HcSavedKeys, end to end */
} HcKeyBlock;

typedef struct HcKeyWriter
{
	FILE *file;
	int error; /* the first errno */
	HcKeyBlock block;
} HcKeyWriter;

/* These log what goes wrong, and raise no error. */
extern void hc_key_file_create(HcKeyWriter *writer, int64 key_count);
extern void hc_key_file_add(HcKeyWriter *writer, const HcKeySource *source, Oid index,
							const HcSavedKey *key);
extern bool hc_key_file_finish(HcKeyWriter *writer);

extern int64 hc_key_file_check(off_t *first_block);
extern bool hc_key_file_read(off_t *position, HcKeyBlock *block);

#endif
