/* ==== Records, batches and frames (wire/, and docs/frames.md) ==== */

enum { HEADER_MARK = 0x20, HEADER_FLAG = 0x10, LOW_EPOCH_BITS = 4, LAST_TAG = 7 };

/* All that comes before the message: its tag, and its length where that is stated. */
static void put_prefix(writer *out, const wsn_design *design, const wsn_record *record) {
    put_bits(out, record->tag, design->tag_bits);
    if (design->usual_bits < 0 || record->bits == WSN_HEARTBEAT) return;
    put_bit(out, record->bits != design->usual_bits);
    if (record->bits != design->usual_bits) {
        uint32_t code = (uint32_t)record->bits + 1;
        put_bits(out, code, 2 * bit_length(code) - 1);
    }
}

/* Writes the batch's records from `newest` back, while they fit. Returns how many places are left. */
static int put_records(writer *out, const wsn_state *state, int newest, wsn_flag has_gaps) {
    int previous = newest;
    for (int place = newest; place >= 0; place--) {
        const wsn_record *record = &state->batch[place];
        if (record->bits == WSN_SILENT) continue;
        int gap = has_gaps ? previous - place : 0;
        int message_bits = record->bits == WSN_HEARTBEAT ? 0 : record->bits;
        writer counter = writer_on(NULL, 0);
        put_prefix(&counter, state->design, record);
        if (gap + counter.position + message_bits > 8 * out->bytes - out->position) return place + 1;
        put_bits(out, 1, gap);
        put_prefix(out, state->design, record);
        copy_bits(out, record->message, message_bits);
        previous = place;
    }
    return 0;
}

/* Whether there is a record for every epoch of a batch up to `newest`, or for every epoch so far. */
static wsn_flag is_whole_batch(const wsn_state *state, int newest, uint32_t epoch) {
    int in_a_row = 0;
    while (in_a_row <= newest && state->batch[newest - in_a_row].bits != WSN_SILENT) in_a_row++;
    return in_a_row > 1 && (in_a_row == WSN_BATCH || (uint32_t)in_a_row - 1 == epoch);
}

size_t wsn_more(wsn_state *state, uint8_t payload[WSN_MAX_PAYLOAD]) {
    const wsn_design *design = state->design;
    int newest = state->unsent - 1;
    while (newest >= 0 && state->batch[newest].bits == WSN_SILENT) newest--;
    if (newest < 0) return 0;
    uint32_t epoch = state->epochs - (uint32_t)(WSN_BATCH - newest);

    writer body = writer_on(payload + design->header_bytes, design->frame_bytes - design->header_bytes);
    wsn_flag is_whole = is_whole_batch(state, newest, epoch) && put_records(&body, state, newest, 0) == 0;
    if (!is_whole) body.position = 0;
    state->unsent = (int16_t)(is_whole ? 0 : put_records(&body, state, newest, 1));

    wsn_flag is_flagged = is_whole || (design->is_counted && state->batch[newest].bits == WSN_HEARTBEAT);
    payload[0] = (uint8_t)(HEADER_MARK + is_flagged * HEADER_FLAG + (int)(epoch % (1 << LOW_EPOCH_BITS)));
    epoch >>= LOW_EPOCH_BITS;
    for (int index = 1; index < design->header_bytes; index++) {
        payload[index] = (uint8_t)epoch;
        epoch >>= 8;
    }
    return (size_t)(design->header_bytes + (body.position + 7) / 8);
}

void wsn_init(wsn_state *state, const wsn_design *design) {
    for (size_t index = 0; index < sizeof *state; index++) ((uint8_t *)state)[index] = 0;
    for (int place = 0; place < WSN_BATCH; place++) state->batch[place].bits = WSN_SILENT;
    state->design = design;
    state->until_sample = design->first_sample;
    state->filled = (int16_t)(WSN_BATCH - 1 - design->turn);
}

size_t wsn_step(wsn_state *state, const int32_t *readings, uint8_t payload[WSN_MAX_PAYLOAD]) {
    const wsn_design *design = state->design;
    if (!design->scheme) return 0;
    wsn_record *record = &state->batch[state->filled];
    record->bits = WSN_SILENT;
    record->tag = 0;
    if (state->until_sample == 0) {
        state->until_sample = design->every;
        record->bits = (int16_t)design->scheme(state, design->tables, readings, record->message);
    }
    if (record->bits >= 0) {
        state->tag = (uint8_t)(state->tag == LAST_TAG ? 1 : state->tag + 1);
        record->tag = state->tag;
    }
    state->until_sample--;
    state->epochs++;
    state->filled++;
    state->unsent = 0;
    if (state->filled < WSN_BATCH) return 0;
    state->filled = 0;
    state->unsent = WSN_BATCH;
    return wsn_more(state, payload);
}
