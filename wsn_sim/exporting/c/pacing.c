#if WSN_ON_CHANGE_SLOTS || WSN_TRIGGERED_STATES
/* ==== When a node that sends only news speaks (encoders/pacing.py) ==== */

enum { FIRST_REPEAT_EPOCHS = 2, LATER_REPEAT_EPOCHS = 12 };
#define FRAME_CREDIT (ONE << 20)
#define MOST_CREDIT (1000 * FRAME_CREDIT)

typedef enum { KEEP_SILENT, SEND_NEWS, SEND_REPEAT } decision;

/* `drift` is how far the server is from what the node knows. A node in debt needs more of it to speak. */
static decision decide(WSN_ROM wsn_pacing *pacing, wsn_pacer *pacer, int32_t drift, int32_t epochs) {
    int64_t credit = pacer->credit + (int64_t)pacing->earned * epochs;
    pacer->credit = credit < MOST_CREDIT ? (int32_t)credit : MOST_CREDIT;
    pacer->silent_epochs += (uint32_t)epochs;
    if (pacer->credit < 0) {
        uint64_t debt = (uint64_t)-pacer->credit << LOG_BITS;
        uint32_t doubling = (uint32_t)pacing->doubling_debt;
        drift = times_chance(drift, chance_of(-(int32_t)((debt + doubling - 1) / doubling)));
    }
    wsn_flag is_first_repeat = pacer->repeats_left == pacing->repeats;
    uint32_t repeat_epochs = is_first_repeat ? FIRST_REPEAT_EPOCHS : LATER_REPEAT_EPOCHS;
    wsn_flag is_news = drift > pacing->threshold;
    if (is_news) {
        pacer->repeats_left = pacing->repeats;
    } else if (pacer->repeats_left && pacer->silent_epochs >= repeat_epochs) {
        pacer->repeats_left--;
    } else if (pacer->silent_epochs < (uint32_t)pacing->heartbeat_epochs) {
        return KEEP_SILENT;
    }
    pacer->credit = most(pacer->credit - FRAME_CREDIT, -MOST_CREDIT);
    pacer->silent_epochs = 0;
    return is_news || pacing->repeats == 0 ? SEND_NEWS : SEND_REPEAT;
}

/* For a sample with no readings. Time still passes, so a heartbeat that falls due goes with the next one. */
static int pass_over(WSN_ROM wsn_pacing *pacing, wsn_pacer *pacer, int32_t epochs) {
    if (pacer->silent_epochs < (uint32_t)pacing->heartbeat_epochs) pacer->silent_epochs += (uint32_t)epochs;
    return WSN_SILENT;
}
#endif
