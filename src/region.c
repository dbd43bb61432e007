/*
 * region.c
 *		Division of hotcache.size among the modules.
 *
 * Each module takes what it needs before shared memory is created, and the
 * store takes the rest, so the setting is the whole of what hotcache uses.
 */
#include "postgres.h"

#include "miscadmin.h"
#include "storage/shmem.h"

#include "region.h"
#include "settings.h"

#define SMALLEST_PAGE 4096
#define MIN_REMAINING ((Size) 1024 * 1024)

typedef struct Region
{
	Size offset;
	Size size;
	HcRegionAttach attach;
} Region;

LWLock *hc_lock;

static Region regions[32];
static int region_count;
static Size taken;
static char *memory;

Size
hc_region_total(void)
{
	return (Size) hc_size_kb * 1024;
}

/* Call from _PG_init or the shmem_request_hook. */
void
hc_region_add(Size size, HcRegionAttach attach)
{
	Assert(region_count < lengthof(regions));
	regions[region_count++] = (Region){taken, size, attach};
	taken += CACHELINEALIGN(size);
}

Size
hc_region_remaining(void)
{
	if (taken + MIN_REMAINING > hc_region_total())
		ereport(
			FATAL, errcode(ERRCODE_INVALID_PARAMETER_VALUE),
			errmsg("hotcache.size is too small for this server"),
			errdetail("Bookkeeping, which grows with max_connections, takes %zu kB.", taken / 1024),
			errhint("Increase hotcache.size."));
	return TYPEALIGN_DOWN(PG_CACHE_LINE_SIZE, hc_region_total() - taken);
}

void
hc_region_request(void)
{
	RequestAddinShmemSpace(hc_region_total());
	RequestNamedLWLockTranche("hotcache", 1);
}

void
hc_region_attach(void)
{
	bool found;

	LWLockAcquire(AddinShmemInitLock, LW_EXCLUSIVE);
	memory = ShmemInitStruct("hotcache", hc_region_total(), &found);

	hc_lock = &GetNamedLWLockTranche("hotcache")->lock;
	if (!found)
		memset(memory, 0, hc_region_total());
	for (int i = 0; i < region_count; i++)
		regions[i].attach(memory + regions[i].offset, !found);
	LWLockRelease(AddinShmemInitLock);
}

/* Takes this process's page faults now, so that it does not take them under the lock. */
void
hc_region_map(void)
{
	for (Size offset = 0; offset < hc_region_total(); offset += SMALLEST_PAGE)
	{
		CHECK_FOR_INTERRUPTS();
		(void) *(volatile char *) (memory + offset);
	}
}
