/*
 * file.c
 *		The file of saved keys: a header, then blocks, hottest first.
 *
 * Each block has its own checksum, so that several processes can each read a
 * part.  Byte order is the machine's, as it is in the rest of the data directory.
 */
#include "postgres.h"

#include <unistd.h>

#include "access/xlog.h"
#include "common/file_utils.h"
#include "miscadmin.h"
#include "storage/fd.h"
#include "utils/wait_event.h"

#include "compat.h"
#include "warm/file.h"

/* Base backups and pg_rewind leave out files with this prefix. */
#define TEMPORARY_FILE PG_TEMP_FILE_PREFIX "." HC_KEY_FILE

#define MAGIC "hotcache"

/* Raise it when this layout, the spelling of keys or the making of fingerprints changes. */
#define FORMAT_VERSION 1

#define BLOCK_HEADER_SIZE offsetof(HcKeyBlock, keys)

/* Every field is compared with what it should be, so none needs a checksum. */
typedef struct Header
{
	char magic[8];
	uint32 format_version;
	uint32 server_version;
	uint64 system_identifier;
	int64 key_count;
} Header;

static Header
our_header(int64 key_count)
{
	Header header = {.format_version = FORMAT_VERSION,
					 .server_version = PG_MAJORVERSION_NUM,
					 .system_identifier = GetSystemIdentifier(),
					 .key_count = key_count};

	memcpy(header.magic, MAGIC, sizeof(header.magic));
	return header;
}

static pg_crc32c
checksum(const HcKeyBlock *block)
{
	pg_crc32c crc;

	INIT_CRC32C(crc);
	COMP_CRC32C(crc, (const char *) block + sizeof(crc),
				BLOCK_HEADER_SIZE + block->bytes - sizeof(crc));
	FIN_CRC32C(crc);
	return crc;
}

static void
write_bytes(HcKeyWriter *writer, const void *data, Size size)
{
	if (writer->error == 0 && fwrite(data, size, 1, writer->file) != 1)
		writer->error = errno;
}

static void
write_block(HcKeyWriter *writer)
{
	HcKeyBlock *block = &writer->block;

	if (block->count == 0)
		return;
	block->crc = checksum(block);
	write_bytes(writer, block, BLOCK_HEADER_SIZE + block->bytes);
	block->count = block->bytes = 0;
}

/* Exactly "key_count" calls of hc_key_file_add must follow, and then hc_key_file_finish. */
void
hc_key_file_create(HcKeyWriter *writer, int64 key_count)
{
	Header header = our_header(key_count);

	pgstat_report_wait_start(hc_wait_event("HotcacheKeysWrite"));
	*writer = (HcKeyWriter){.file = AllocateFile(TEMPORARY_FILE, PG_BINARY_W)};
	if (writer->file == NULL)
		writer->error = errno;
	write_bytes(writer, &header, sizeof(header));
}

void
hc_key_file_add(HcKeyWriter *writer, const HcKeySource *source, Oid index, const HcSavedKey *key)
{
	HcKeyBlock *block = &writer->block;
	Size size = hc_saved_key_size(key->len);

	if (block->count == HC_WARM_BATCH || block->bytes + size > sizeof(block->keys) ||
		block->index != index || memcmp(&block->source, source, sizeof(HcKeySource)) != 0)
		write_block(writer);
	block->source = *source;
	block->index = index;
	memcpy(block->keys + block->bytes, key, size);
	block->bytes += size;
	block->count++;
}

/* Puts the new file in place of the old, durably; if that fails, the old one stays. */
bool
hc_key_file_finish(HcKeyWriter *writer)
{
	write_block(writer);
	if (writer->file != NULL && FreeFile(writer->file) != 0 && writer->error == 0)
		writer->error = errno;

	bool done = writer->error == 0 && durable_rename(TEMPORARY_FILE, HC_KEY_FILE, LOG) == 0;

	pgstat_report_wait_end();
	if ((errno = writer->error) != 0)
		ereport(LOG, errcode_for_file_access(),
				errmsg("could not write file \"%s\": %m", TEMPORARY_FILE));
	if (!done)
		unlink(TEMPORARY_FILE);
	return done;
}

/* Returns how much was read; -1 if that failed, with errno set. */
static ssize_t
read_at(off_t position, void *buffer, Size size)
{
	int file = OpenTransientFile(HC_KEY_FILE, O_RDONLY | PG_BINARY);

	if (file < 0)
		return -1;

	ssize_t got = pread(file, buffer, size, position);
	int error = errno;

	CloseTransientFile(file);
	errno = error;
	return got;
}

/* Reads the block at *position and advances that; false at the end, or if there is no sound block.
 */
bool
hc_key_file_read(off_t *position, HcKeyBlock *block)
{
	ssize_t got = read_at(*position, block, sizeof(HcKeyBlock));

	if (got < (ssize_t) BLOCK_HEADER_SIZE || block->bytes > got - BLOCK_HEADER_SIZE ||
		block->count > HC_WARM_BATCH || !EQ_CRC32C(block->crc, checksum(block)))
		return false;
	*position += (off_t) (BLOCK_HEADER_SIZE + block->bytes);
	return true;
}

/* Why the file is of no use; or NULL. */
static const char *
find_problem(const Header *header)
{
	Header expected = our_header(0);
	off_t position = sizeof(Header);
	int64 key_count = 0;
	HcKeyBlock block;

	if (memcmp(header->magic, expected.magic, sizeof(expected.magic)) != 0)
		return "It is damaged.";
	if (header->format_version != expected.format_version ||
		header->server_version != expected.server_version)
		return "It was written by another version of hotcache or of PostgreSQL.";
	if (header->system_identifier != expected.system_identifier)
		return "It belongs to another cluster.";
	while (hc_key_file_read(&position, &block))
		key_count += block.count;
	return key_count == header->key_count && read_at(position, &block, 1) == 0 ? NULL :
																				 "It is damaged.";
}

/* Reads the whole file, and returns how many keys it has: 0 if it is missing or of no use. */
int64
hc_key_file_check(off_t *first_block)
{
	Header header;
	ssize_t got = read_at(0, &header, sizeof(header));

	if (got < 0)
	{
		if (errno != ENOENT)
			ereport(LOG, errcode_for_file_access(),
					errmsg("could not read file \"%s\": %m", HC_KEY_FILE));
		return 0;
	}

	const char *problem = got == sizeof(header) ? find_problem(&header) : "It is damaged.";

	if (problem != NULL)
	{
		ereport(LOG, errcode(ERRCODE_DATA_CORRUPTED), errmsg("ignoring file \"%s\"", HC_KEY_FILE),
				errdetail_internal("%s", problem));
		return 0;
	}
	*first_block = sizeof(Header);
	return header.key_count;
}
