#if WSN_TRIGGERED_STATES
/* ==== A filter over a few states (encoders/fixed_point.py) ==== */

typedef WSN_ROM wsn_triggered_tables news_tables;
#define DEEPEST_LOG (-20 * (ONE << LOG_BITS))

/* Logarithms become likelihoods, of which the largest is 1. */
static void exponentiate(int32_t *logs, int states) {
    int32_t top = logs[0];
    for (int x = 1; x < states; x++) top = most(top, logs[x]);
    for (int x = 0; x < states; x++) logs[x] = chance_of(most(logs[x] - top, DEEPEST_LOG));
}

static void predict(news_tables *tables, int32_t *belief) {
    int32_t moved = 0;
    for (int x = 0; x < tables->states; x++) {
        int32_t leaving = times_chance(belief[x], tables->leave[x]);
        belief[x] -= leaving;
        moved += leaving;
    }
    for (int x = 0; x < tables->states; x++) belief[x] += times_chance(moved, tables->land[x]);
}

/* Bayes' rule. No state's chance falls below one unit, so later evidence can always bring it back. */
static void weigh(int32_t *belief, const int32_t *likelihoods, int states) {
    uint64_t total = 0;
    for (int x = 0; x < states; x++) total += (uint64_t)product(belief[x], likelihoods[x]);
    int shift = bit_length((uint32_t)(total >> (CHANCE_BITS + 1)));
    uint64_t reciprocal = (UINT64_C(1) << (2 * CHANCE_BITS + 1)) / (total >> shift);
    for (int x = 0; x < states; x++) {
        uint32_t weighed = (uint32_t)(product(belief[x], likelihoods[x]) >> shift);
        belief[x] = most((int32_t)(weighed * reciprocal >> (CHANCE_BITS + 1)), 1);
    }
}

static void fill(int32_t *values, int32_t value, int states) {
    for (int x = 0; x < states; x++) values[x] = value;
}

static void assign(int32_t *to, const int32_t *from, int states) {
    for (int x = 0; x < states; x++) to[x] = from[x];
}

static void add_row(int32_t *sum, WSN_ROM int32_t *table, int32_t row, int states) {
    for (int x = 0; x < states; x++) sum[x] += table[row * states + x];
}

/* ==== A belief as a few cells (encoders/holding.py) ==== */

enum { AXIS_BITS = 14, CORRECTION_PARTS = 3 };

static void take_logs(int32_t *logs, const int32_t *belief, int states) {
    for (int x = 0; x < states; x++) logs[x] = log_of_chance(belief[x]);
}

/* The axis times the log belief, from the axis's first cell. */
static int32_t position_on(WSN_ROM wsn_axis *axis, const int32_t *logs, int states) {
    int64_t total = 0;
    for (int x = 0; x < states; x++) total += product(axis->weights[x], logs[x]);
    return (int32_t)(total >> AXIS_BITS) - axis->lowest;
}

static int32_t cell_at(news_tables *tables, WSN_ROM wsn_axis *axis, int32_t position) {
    return least(most(position, 0) / axis->step, (ONE << tables->cell_bits) - 1);
}

static void move_along(WSN_ROM wsn_axis *axis, int32_t distance, int32_t *logs, int states) {
    for (int x = 0; x < states; x++) logs[x] += (int32_t)(product(distance, axis->weights[x]) >> AXIS_BITS);
}

/* Moves a belief into a message's cells. That may be deeper than one likelihood, so it goes in parts. */
static void correct(news_tables *tables, const int32_t *cells, int32_t *belief, int32_t *scratch) {
    int states = tables->states;
    int32_t logs[WSN_TRIGGERED_STATES];
    take_logs(logs, belief, states);
    fill(scratch, 0, states);
    for (int number = 0; number < tables->axis_count; number++) {
        WSN_ROM wsn_axis *axis = &tables->axes[number];
        int32_t position = position_on(axis, logs, states);
        if (cell_at(tables, axis, position) != cells[number]) {
            move_along(axis, cells[number] * axis->step + (axis->step >> 1) - position, scratch, states);
        }
    }
    for (int x = 0; x < states; x++) {
        int32_t rounding_down = scratch[x] < 0 ? CORRECTION_PARTS - 1 : 0;
        scratch[x] = (scratch[x] - rounding_down) / CORRECTION_PARTS;
    }
    exponentiate(scratch, states);
    for (int part = 0; part < CORRECTION_PARTS; part++) weigh(belief, scratch, states);
}

/* ==== Sending only news about a chain (encoders/triggered.py) ====
 *
 * The node runs one filter on what it knows, and another on what the server has been given. It speaks
 * when they have drifted apart.
 */
enum { DRIFT_BITS = 24, ANYWHERE_HALVINGS = 5 };

static void start_filters(news_tables *tables, wsn_triggered_memory *memory, const int32_t *symbols) {
    add_row(memory->knows, tables->start, 0, tables->states);
    add_row(memory->given, tables->start, 0, tables->states);
    assign(memory->recent[0], symbols, tables->sensor.count);
}

/* Both filters, over the epochs since the last sample. `predicted` is `given` before its last weighing. */
static void advance(news_tables *tables, wsn_triggered_memory *memory, int32_t epochs, int32_t *predicted) {
    int states = tables->states;
    int32_t likelihoods[WSN_TRIGGERED_STATES] = {0};
    for (int slot = 0; slot < tables->sensor.count; slot++) {
        int32_t row = tables->sensor.slots[slot].first_row + memory->recent[0][slot];
        add_row(likelihoods, tables->logs, row, states);
    }
    exponentiate(likelihoods, states);
    for (; epochs > 0; epochs--) {
        predict(tables, memory->knows);
        if (!tables->expected || epochs == 1) weigh(memory->knows, likelihoods, states);
        predict(tables, memory->given);
        assign(predicted, memory->given, states);
        weigh(memory->given, memory->held, states);
    }
}

/* The mean of the two KLs, and a term for states that only other sensors may make likely. */
static int32_t drift_of(const wsn_triggered_memory *memory, int states) {
    int64_t divergence = 0;
    int64_t squares = 0;
    for (int x = 0; x < states; x++) {
        int32_t gap = log_of_chance(memory->knows[x]) - log_of_chance(memory->given[x]);
        divergence += product(memory->knows[x] - memory->given[x], gap);
        squares += product(gap, gap);
    }
    uint64_t anywhere = (uint64_t)(squares >> (2 * LOG_BITS + ANYWHERE_HALVINGS - DRIFT_BITS));
    int32_t mean_kl = (int32_t)(divergence >> (CHANCE_BITS + LOG_BITS + 1 - DRIFT_BITS));
    return mean_kl + (int32_t)(anywhere / (unsigned)states);
}

static void list_readings(news_tables *tables, wsn_triggered_memory *memory) {
    for (int field = 0; field < tables->listed_count; field++) {
        WSN_ROM wsn_listed *listed = &tables->listed[field];
        int32_t symbol = memory->recent[listed->lag][listed->slot];
        memory->codes[field] = tables->codes[tables->sensor.slots[listed->slot].first_row + symbol];
    }
}

/* The likelihoods that the server will count in each epoch from now on. `belief` is working space. */
static void hold_news(
    news_tables *tables, wsn_triggered_memory *memory, const int32_t *cells, int32_t *belief
) {
    int states = tables->states;
    int32_t *held = memory->held;
    fill(held, 0, states);
    if (tables->expected) {
        add_row(held, tables->centre, 0, states);
        for (int number = 0; number < tables->axis_count; number++) {
            move_along(&tables->axes[number], cells[number] * tables->axes[number].step, held, states);
        }
        exponentiate(held, states);
        fill(belief, 1, states);
        weigh(belief, held, states);
        fill(held, 0, states);
        for (int32_t row = 0; row < states; row++) {
            WSN_ROM int32_t *expected = tables->expected + row * states;
            for (int x = 0; x < states; x++) held[x] += times_chance(belief[row], expected[x]);
        }
    }
    for (int field = 0; field < tables->listed_count; field++) {
        add_row(held, tables->listed[field].logs, memory->codes[field], states);
    }
    int favoured = 0;
    for (int x = 1; x < states; x++) favoured = held[x] > held[favoured] ? x : favoured;
    memory->lease = (uint32_t)tables->leases[favoured];
    exponentiate(held, states);
}

int wsn_triggered(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    news_tables *tables = own_tables;
    wsn_triggered_memory *memory = &state->memory.triggered;
    int states = tables->states;
    int32_t symbols[WSN_SYMBOL_SLOTS];
    if (!read_symbols(&tables->sensor, readings, symbols)) {
        return pass_over(&tables->pacing, &memory->pacer, state->design->every);
    }
    if (!state->has_sampled) start_filters(tables, memory, symbols);
    state->has_sampled = 1;
    assign(memory->recent[1], memory->recent[0], tables->sensor.count);
    assign(memory->recent[0], symbols, tables->sensor.count);

    if (memory->pacer.silent_epochs >= memory->lease) fill(memory->held, CERTAIN, states);
    int32_t scratch[WSN_TRIGGERED_STATES] = {0};
    advance(tables, memory, state->design->every, scratch);
    int32_t drift = drift_of(memory, states);
    decision decided = decide(&tables->pacing, &memory->pacer, drift, state->design->every);
    if (decided == KEEP_SILENT) return WSN_SILENT;

    /* News tells of what the node knows. A repeat tells of what the server should already hold. */
    int32_t logs[WSN_TRIGGERED_STATES];
    take_logs(logs, decided == SEND_NEWS ? memory->knows : memory->given, states);
    int32_t cells[WSN_TRIGGERED_STATES];
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    for (int number = 0; number < tables->axis_count; number++) {
        WSN_ROM wsn_axis *axis = &tables->axes[number];
        cells[number] = cell_at(tables, axis, position_on(axis, logs, states));
        put_bits(&out, (uint32_t)cells[number], tables->cell_bits);
    }
    if (decided == SEND_NEWS || !memory->has_sent) list_readings(tables, memory);
    memory->has_sent = 1;
    for (int field = 0; field < tables->listed_count; field++) {
        put_bits(&out, memory->codes[field], tables->listed[field].bits);
    }

    /* As the server will: count the new likelihoods in this epoch, and then move to the cells. */
    assign(memory->given, scratch, states);
    hold_news(tables, memory, cells, scratch);
    weigh(memory->given, memory->held, states);
    correct(tables, cells, memory->given, scratch);
    /* Forget what the message could not say, or the node would go on trying to say it. */
    if (decided == SEND_NEWS && drift_of(memory, states) > tables->pacing.threshold >> 1) {
        assign(memory->knows, memory->given, states);
    }
    return out.position;
}
#endif
