/*
 * successor.h
 *		Finds the index that has taken another's place.
 */
#ifndef HC_SUCCESSOR_H
#define HC_SUCCESSOR_H

extern Oid hc_index_successor(Oid index);

#endif
