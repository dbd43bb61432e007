/*
 * parameters.h
 *		Gives a type to the untyped parameters in a key or filter written as ROW(..).
 */
#ifndef HC_PARAMETERS_H
#define HC_PARAMETERS_H

extern void hc_parameters_init(void);

#endif
