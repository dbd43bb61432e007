/*
 * reanalysis.h
 *		Analyses a statement a second time, from within post_parse_analyze_hook.
 */
#ifndef HC_REANALYSIS_H
#define HC_REANALYSIS_H

#include "parser/parse_node.h"

extern bool hc_analyze_again(const ParseState *first, Query *query);

#endif
