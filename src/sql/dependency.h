/*
 * dependency.h
 *		Makes a statement that returns a table's rows depend on that table.
 */
#ifndef HC_DEPENDENCY_H
#define HC_DEPENDENCY_H

extern void hc_dependency_init(void);

#endif
