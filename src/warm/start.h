/*
 * start.h
 *		Warm start: when keys are saved, and the course of a reload.
 */
#ifndef HC_WARM_START_H
#define HC_WARM_START_H

extern void hc_warm_request(void);

/* For the background worker. */
extern void hc_warm_start_begin(void);
extern long hc_warm_start_step(void);
extern void hc_warm_start_end(void);

#endif
