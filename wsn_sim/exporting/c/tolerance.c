#if WSN_TOLERANCE_CHANNELS
/* ==== Keeping the server within a tolerance (tolerance/node.py and messages.py) ====
 *
 * A reading outside the bound of the server's forecast is news. The node also runs a shadow of sending on
 * change, and keeps the frames that it has saved as credit. It may owe one frame, and then does as the
 * shadow does.
 */
enum { FRAME_COST = 10, LOAN_FRAMES = 10, SPARE_CREDIT = 4 * FRAME_COST, MOST_SAVED = 32 * FRAME_COST };

static void start_channels(log_tables *tables, wsn_tolerance_memory *memory) {
    memory->promise = LARGEST;
    for (int number = 0; number < tables->count; number++) {
        memory->channels[number].missed = UINT16_MAX;
        memory->channels[number].shadow = WSN_MISSING;
        memory->channels[number].held.reading = WSN_MISSING;
    }
}

/* A channel's last reading, or WSN_MISSING once it is absent. */
static int32_t latest(log_tables *tables, const wsn_channel_memory *own) {
    return own->missed < tables->patience ? own->last : WSN_MISSING;
}

static wsn_flag was_read(const wsn_channel_memory *own) { return own->missed == 0; }

static void hold(wsn_forecast *held, int32_t reading) {
    held->reading = reading;
    for (int term = 0; term < WSN_TERMS; term++) held->terms[term] = 0;
}

static void run_shadow(log_tables *tables, wsn_tolerance_memory *memory) {
    memory->shadow_age = least(memory->shadow_age, tables->longest_silence - 1) + 1;
    wsn_flag has_moved = 0;
    for (int number = 0; number < tables->count; number++) {
        const wsn_channel_memory *own = &memory->channels[number];
        if (!was_read(own)) continue;
        memory->shadow_has_read = 1;
        has_moved |= own->shadow == WSN_MISSING;
        has_moved |= gap_between(own->last, own->shadow) > (uint32_t)tables->channels[number].bound;
    }
    wsn_flag owes_heartbeat = memory->shadow_has_read && memory->shadow_age == tables->longest_silence;
    if (!has_moved && !owes_heartbeat) return;
    memory->shadow_has_read = 0;
    memory->is_brisk = memory->shadow_frames > 0 && memory->shadow_age * LOAN_FRAMES <= tables->day_epochs;
    memory->shadow_age = 0;
    if (memory->shadow_frames < LOAN_FRAMES) memory->shadow_frames++;
    else memory->credit++;
    memory->credit = (int16_t)least(memory->credit + FRAME_COST, MOST_SAVED);
    for (int number = 0; number < tables->count; number++) {
        wsn_channel_memory *own = &memory->channels[number];
        own->shadow = on_grid(&tables->channels[number].fine, latest(tables, own));
    }
}

static wsn_flag has_news(log_tables *tables, const wsn_tolerance_memory *memory, int number) {
    log_channel *channel = &tables->channels[number];
    const wsn_channel_memory *own = &memory->channels[number];
    if (!was_read(own)) {
        /* Saying that a channel is absent costs a frame now, and one when it returns. */
        wsn_flag is_newly_absent = own->held.reading != WSN_MISSING && own->missed >= tables->patience;
        return is_newly_absent && tables->forecasts && memory->credit >= SPARE_CREDIT;
    }
    if (own->held.reading == WSN_MISSING) return 1;
    int32_t rise = rise_at(tables, channel->fine.step, &own->held, memory->age);
    return gap_between(difference(own->last, own->held.reading), rise) > (uint32_t)channel->bound;
}

/* Takes in one epoch's readings, and says whether a message is due. */
static wsn_flag take_readings(wsn_state *state, const int32_t *readings) {
    log_tables *tables = state->design->tables;
    wsn_tolerance_memory *memory = &state->memory.tolerance;
    if (!state->has_sampled) start_channels(tables, memory);
    state->has_sampled = 1;
    for (int number = 0; number < tables->count; number++) {
        log_channel *channel = &tables->channels[number];
        int32_t reading = readings[number];
        if (reading != WSN_MISSING) {
            reading = clamp(reading, channel->largest);
            memory->has_read = 1;
        }
        observe(tables, channel->bound, &memory->channels[number], reading);
    }
    advance_day(tables, memory);
    run_shadow(tables, memory);
    memory->age = least(memory->age, LARGEST - 1) + 1;
    wsn_flag is_wrong = memory->waited > 0;
    for (int number = 0; number < tables->count && !is_wrong; number++) {
        is_wrong = has_news(tables, memory, number);
    }
    memory->waited += is_wrong;
    /* A node with no readings has nothing to vouch for, and so sends no heartbeats. */
    wsn_flag owes_heartbeat = memory->has_read && memory->age >= memory->promise;
    return memory->waited >= tables->span || owes_heartbeat || memory->repeats_left > 0;
}

/* Pays for a frame, makes the next promise, and writes the message's header. */
static void begin_message(writer *out, log_tables *tables, wsn_tolerance_memory *memory, wsn_flag is_behind) {
    wsn_flag is_news = memory->waited > 0;
    uint8_t most_backoff = (uint8_t)((1 << tables->backoff_bits) - 1);
    if (!is_news && memory->repeats_left > 0) {
        memory->repeats_left--;
    } else {
        memory->credit = (int16_t)clamp(memory->credit - FRAME_COST, MOST_SAVED);
        memory->repeats_left = is_news ? tables->repeats : 0;
        memory->backoff = is_news ? 0 : (uint8_t)least(memory->backoff + 1, most_backoff);
    }
    if (memory->credit < SPARE_CREDIT) memory->backoff = most_backoff;
    wsn_flag is_longest = tables->shortest_silence > tables->longest_silence >> memory->backoff;
    memory->promise = is_longest ? tables->longest_silence : tables->shortest_silence << memory->backoff;
    memory->counter++;
    memory->age = is_behind;
    memory->waited = 0;
    memory->has_read = 0;
    put_bits(out, memory->counter, tables->counter_bits);
    put_bits(out, memory->backoff, tables->backoff_bits);
}

/* In Exp-Golomb codes, of order 2 for the offset and 1 for the others. */
static void put_terms(writer *out, const wsn_forecast *held) {
    for (int term = 0; term < WSN_TERMS; term++) {
        int order = term == 0 ? 2 : 1;
        uint32_t shifted = folded(held->terms[term]) + (1u << order);
        put_bits(out, shifted, 2 * bit_length(shifted) - 1 - order);
    }
}

/* A node with nothing saved risks a frame only on a safe forecast, or to keep a lead on the shadow. */
static wsn_flag can_afford(const wsn_tolerance_memory *memory, const wsn_channel_memory *own) {
    if (memory->credit >= FRAME_COST) return 1;
    wsn_flag may_owe = memory->shadow_frames == LOAN_FRAMES || memory->is_brisk;
    return memory->credit >= 0 && may_owe && (is_safe(own) || memory->shadow_age > 0);
}

/* The offset alone leads to the shadow's value. An absent channel's return must cost no frame either. */
static void follow_shadow(log_channel *channel, wsn_channel_memory *own) {
    hold(&own->held, own->held.reading == WSN_MISSING ? own->shadow : own->held.reading);
    if (own->shadow == WSN_MISSING) return;
    int32_t steps = level_of(&channel->fine, difference(own->shadow, own->held.reading));
    own->held.terms[0] = (int8_t)clamp(steps, INT8_MAX);
}

/* Makes each channel's new forecast, and writes it. */
static void put_forecasts(writer *out, log_tables *tables, wsn_tolerance_memory *memory) {
    for (int number = 0; number < tables->count; number++) {
        log_channel *channel = &tables->channels[number];
        wsn_channel_memory *own = &memory->channels[number];
        hold(&own->held, on_grid(&channel->fine, latest(tables, own)));
        if (tables->forecasts) {
            choose_terms(tables, memory, number);
            if (!can_afford(memory, own)) follow_shadow(channel, own);
        }
        put_level(out, &channel->fine, level_of(&channel->fine, own->held.reading));
        if (tables->forecasts && own->held.reading != WSN_MISSING) put_terms(out, &own->held);
    }
}

/* For a deadline of one epoch. A snapshot that is too long gives way to coarse levels. */
int wsn_snapshots(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    log_tables *tables = own_tables;
    wsn_tolerance_memory *memory = &state->memory.tolerance;
    if (!take_readings(state, readings)) return WSN_SILENT;
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    begin_message(&out, tables, memory, 0);
    int after_header = out.position;
    put_bits(&out, 0, tables->may_be_coarse);
    put_forecasts(&out, tables, memory);
    if (out.position <= tables->max_bits) return out.position;

    out.position = after_header;
    put_bit(&out, 1);
    for (int number = 0; number < tables->count; number++) {
        WSN_ROM wsn_grid *grid = &tables->channels[number].coarse;
        int32_t level = level_of(grid, latest(tables, &memory->channels[number]));
        hold(&memory->channels[number].held, count_of(grid, level));
        put_level(&out, grid, level);
    }
    return out.position;
}
#endif
