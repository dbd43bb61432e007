/*
 * delivery.h
 *		Sends a long result to the client in one piece.
 */
#ifndef HC_DELIVERY_H
#define HC_DELIVERY_H

extern void hc_delivery_expect(Size result_bytes);

#endif
