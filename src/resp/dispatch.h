/*
 * dispatch.h
 *		Running the commands that a client has sent, in order.
 */
#ifndef HC_RESP_DISPATCH_H
#define HC_RESP_DISPATCH_H

#include "resp/client.h"

extern void hc_dispatch(HcClient *client);
extern void hc_dispatch_forget(HcClient *client);

#endif
