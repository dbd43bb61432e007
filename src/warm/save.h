/*
 * save.h
 *		Choosing the keys that are worth saving.
 */
#ifndef HC_WARM_SAVE_H
#define HC_WARM_SAVE_H

extern bool hc_save_keys(int64 fewest);

#endif
