/*
 * ddl.h
 *		Schema changes, as writes.
 */
#ifndef HC_DDL_H
#define HC_DDL_H

extern void hc_ddl_init(void);
extern void hc_ddl_stage(void);
extern void hc_ddl_end_transaction(bool committed);

#endif
