/*
 * select.h
 *		Queries on one table, run as the caller: the fallback for every read.
 */
#ifndef HC_SELECT_H
#define HC_SELECT_H

#include "tcop/dest.h"

#include "table/table.h"

typedef struct HcSelect HcSelect;

/* Runs in the memory context of whoever started the query. */
typedef void (*HcRowCallback)(TupleTableSlot *slot, void *arg);

/* A query, with its plan, lasts as long as the memory context that was current. */
extern HcSelect *hc_select_new(const HcTable *table);
extern void hc_select_text(HcSelect *select, const char *sql);
extern void hc_select_expr(HcSelect *select, Node *expr);
extern void hc_select_columns(HcSelect *select, const HcTable *table, const Bitmapset *columns);
extern void hc_select_from(HcSelect *select);
extern void hc_select_equal(HcSelect *select, const HcColumn *column, Node *left, Node *right);
extern Node *hc_select_param(HcSelect *select, Oid type);
extern Node *hc_column_var(const HcTable *table, AttrNumber attno);

extern void hc_select_run(HcSelect *select, const Datum *values, const bool *nulls,
						  HcRowCallback callback, void *arg);
extern DestReceiver *hc_row_receiver(HcRowCallback callback, void *arg);

#endif
