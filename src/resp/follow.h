/*
 * follow.h
 *		Telling clients of committed changes.
 */
#ifndef HC_RESP_FOLLOW_H
#define HC_RESP_FOLLOW_H

#include "feed/changes.h"
#include "resp/commands.h"

#define HC_INVALIDATE_CHANNEL "__redis__:invalidate"

/* follow.c */
extern bool hc_follow_start(const HcCall *call);
extern void hc_follow_stop_if_done(HcClient *client);
extern void hc_follow_poll(void);
extern void hc_follow_sweep(void);
extern void hc_follow_flush_trackers(void);
extern void hc_follow_deliver(HcClient *client);
extern HcClient *hc_follower_by_id(int64 id);
extern bool hc_follower_is_behind(const HcClient *client);
extern bool hc_role_may_hear(Oid relid, void *role);

/* pubsub.c */
extern void hc_command_subscribe(const HcCall *call);
extern void hc_command_unsubscribe(const HcCall *call);
extern void hc_pubsub_announce(HcClient *client, const HcChanges *changes);
extern void hc_pubsub_deliver(HcClient *client);
extern StringInfo hc_pubsub_begin_message(HcClient *client, const char *channel);

/* tracking.c */
extern void hc_command_tracking(const HcCall *call);
extern void hc_track_keys(HcClient *client, const HcArg *keys, int count);
extern void hc_tracking_recheck(HcClient *client);
extern void hc_tracking_announce(HcClient *client, const HcChanges *changes);
extern void hc_tracking_invalidate(const HcChanges *changes);
extern void hc_tracking_flush(HcClient *client);
extern void hc_tracking_deliver(HcClient *client);
extern void hc_tracking_stop(HcClient *client);

#endif
