#if WSN_POSTERIOR_STATES
/* ==== The posterior from one sample (encoders/posterior.py) ==== */

typedef struct {
    int32_t depths[WSN_POSTERIOR_STATES]; /* below the likeliest state */
    int32_t chances[WSN_POSTERIOR_STATES];
    int32_t likeliest; /* its chance */
} posterior;

static void find_posterior(WSN_ROM wsn_posterior_tables *tables, const int32_t *readings, posterior *found) {
    int states = tables->states;
    for (int x = 0; x < states; x++) found->depths[x] = tables->prior[x];
    for (int slot = 0; slot < tables->sensor.count; slot++) {
        int32_t symbol = symbol_of(&tables->sensor.slots[slot], readings[slot]);
        if (symbol == NO_SYMBOL) continue;
        WSN_ROM uint16_t *row = tables->depths + (tables->offsets[slot] + symbol - 1) * states;
        for (int x = 0; x < states; x++) found->depths[x] += row[x];
    }
    int32_t shallowest = LARGEST;
    for (int x = 0; x < states; x++) shallowest = least(shallowest, found->depths[x]);
    int32_t deepest = (int32_t)CHANCE_BITS << LOG_BITS >> tables->shift;
    uint64_t total = 0;
    for (int x = 0; x < states; x++) {
        found->depths[x] = least(found->depths[x] - shallowest, deepest) << tables->shift;
        found->chances[x] = chance_of(-found->depths[x]);
        total += (uint32_t)found->chances[x];
    }
    found->likeliest = (int32_t)((UINT64_C(1) << 2 * CHANCE_BITS) / total);
    for (int x = 0; x < states; x++) found->chances[x] = times_chance(found->chances[x], found->likeliest);
}

/* ==== Naming the cell that is nearest to the posterior (encoders/codebook.py) ==== */

enum { WEIGHT_SHIFT = CHANCE_BITS - 16 };

int wsn_codebook(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    WSN_ROM wsn_codebook_tables *tables = own_tables;
    int states = tables->posterior->states;
    posterior found;
    (void)state;
    find_posterior(tables->posterior, readings, &found);
    int32_t *weights = found.chances;
    for (int x = 0; x < states; x++) weights[x] = (weights[x] + (ONE << (WEIGHT_SHIFT - 1))) >> WEIGHT_SHIFT;

    WSN_ROM uint16_t *cost = tables->costs;
    int nearest = 0;
    int32_t least_total = LARGEST;
    for (int cell = 0; cell < tables->cells; cell++) {
        int32_t total = 0;
        for (int x = 0; x < states; x++) total += weights[x] * *cost++;
        if (total < least_total) {
            least_total = total;
            nearest = cell;
        }
    }
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    put_bits(&out, (uint32_t)nearest, tables->bits);
    return out.position;
}

/* ==== Silence when there is little to say, in front of another scheme (encoders/gate.py) ==== */

enum { GATE_LEVELS = 9, LEVEL_CREDIT_BITS = 29 };
#define MESSAGE_CREDIT (ONE << 30)
#define DRAWS (UINT32_C(1) << 30)
#define EPOCH_STRIDE UINT32_C(663608942)
#define NODE_STRIDE UINT32_C(444758425)

/* The KL from the posterior to the one that silence stands for. */
static int32_t score_of(WSN_ROM wsn_gate_tables *tables, const int32_t *readings) {
    posterior found;
    find_posterior(tables->posterior, readings, &found);
    int32_t log_likeliest = log_of_chance(found.likeliest);
    int64_t total = 0;
    for (int x = 0; x < tables->posterior->states; x++) {
        total += (int64_t)found.chances[x] * (log_likeliest - found.depths[x] + tables->quiet_depths[x]);
    }
    return most((int32_t)(total >> CHANCE_BITS), 0);
}

int wsn_gate(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    WSN_ROM wsn_gate_tables *tables = own_tables;
    int64_t *credit = &state->memory.credits.messages;
    int32_t score = score_of(tables, readings);
    *credit += tables->earned;
    /* As credit runs low, the node moves up through thresholds that each send less. */
    int64_t in_hand = *credit >> LEVEL_CREDIT_BITS;
    int level = in_hand >= GATE_LEVELS ? 0 : GATE_LEVELS - (int)most((int32_t)in_hand, 1);
    uint32_t draw = ((state->epochs + 1) * EPOCH_STRIDE + (uint32_t)tables->number * NODE_STRIDE) % DRAWS;
    wsn_flag wins_a_tie = score == tables->thresholds[level] && (int32_t)draw < tables->tie_shares[level];
    wsn_flag passes = score > tables->thresholds[level] || wins_a_tie;
    int bits = WSN_SILENT;
    if (passes) {
        *credit -= MESSAGE_CREDIT;
        bits = tables->inner(state, tables->inner_tables, readings, message);
    }
    if (bits != WSN_SILENT || !tables->heartbeat_epochs) return bits;
    uint32_t turn = state->epochs % (uint32_t)tables->heartbeat_epochs;
    return passes || turn == (uint32_t)tables->heartbeat_turn ? WSN_HEARTBEAT : WSN_SILENT;
}
#endif
