/*
 * rows.h
 *		Reading rows by primary key, through the cache.
 */
#ifndef HC_ROWS_H
#define HC_ROWS_H

#include "gate.h"
#include "table/argument.h"

typedef enum HcRowState
{
	HC_ROW_UNKNOWN, /* not in the cache */
	HC_ROW_NONE,	/* no such row */
	HC_ROW_TUPLE,	/* yet to be rendered */
	HC_ROW_READY,
} HcRowState;

typedef struct HcRow
{
	HcBytes value;
	HcRowState state;
	struct HcRow *more; /* only where SELECT can find several rows for a key */
} HcRow;

/* What to make of each row. */
typedef struct HcForm
{
	HcKind kind; /* HC_ROW for the tuple itself, which needs no rendering */
	uint64 variant;
	bool keep; /* the rendered value may be cached; if not, the tuple is */
	HcProjection *projection;
	HcBytes (*render)(struct HcForm *form, HcTable *table, HcBytes tuple);
} HcForm;

/* Gets the next rows, NONE or READY.  It may be in a read section: see epoch.h. */
typedef void (*HcRowSink)(const HcRow *rows, int count, void *arg);

static inline HcForm
hc_form_of_tuples(HcTable *table)
{
	return (HcForm){.kind = HC_ROW, .keep = true, .projection = &table->all_columns};
}

extern int hc_rows_probe(const HcRead *read, const HcForm *form, const HcKey *keys, int count,
						 HcRow *rows);
extern void hc_rows_render(HcRead *read, HcForm *form, const HcKey *key, HcRow *row);
extern void hc_rows_read(HcRead *read, HcForm *form, const HcKeys *keys, HcRowSink sink, void *arg);

/* From fetch.c. */
extern void hc_rows_fetch(HcRead *read, HcProjection *projection, const HcKeys *keys, HcRow *rows);

#endif
