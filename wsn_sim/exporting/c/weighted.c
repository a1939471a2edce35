#if WSN_RANK
/* ==== A few weighted sums of the evidence, as points of a grid (encoders/grid.py) ==== */

static void find_point(WSN_ROM wsn_projection_tables *tables, const int32_t *readings, uint16_t *point) {
    int32_t symbols[WSN_SYMBOL_SLOTS];
    read_symbols(&tables->sensor, readings, symbols);
    for (int component = 0; component < tables->rank; component++) {
        int32_t sum = 0;
        for (int slot = 0; slot < tables->sensor.count; slot++) {
            int32_t row = tables->offsets[slot] + symbols[slot] - 1;
            if (symbols[slot] != NO_SYMBOL) sum += tables->weights[row * tables->rank + component];
        }
        int64_t above = most(sum - tables->starts[component], 0);
        int64_t steps = above * tables->gains[component] >> tables->shifts[component];
        point[component] = steps < tables->top ? (uint16_t)steps : tables->top;
    }
}

int wsn_weighted(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    WSN_ROM wsn_projection_tables *tables = own_tables;
    uint16_t point[WSN_RANK];
    (void)state;
    find_point(tables, readings, point);
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    int width = bit_length(tables->top);
    for (int component = 0; component < tables->rank; component++) put_bits(&out, point[component], width);
    return out.position;
}

/* ==== A trellis-coded quantiser (encoders/trellis.py and trellis_words.py) ====
 *
 * Viterbi's search finds the levels with the least squared error plus price times bits. A branch of the
 * trellis allows one set of levels and one parity: a subset, numbered 2 * set + parity.
 */
typedef WSN_ROM wsn_trellis_tables trellis_tables;
enum { MOST_TRELLIS_STATES = 4, SUBSETS = 4, COST_BITS = 8 };
#define UNREACHED (INT64_C(1) << 60)

static int parity_of(trellis_tables *tables, int component, uint16_t level) {
    return (level ^ tables->centres[component]) & 1;
}

/* The two levels of a set that lie on either side of a value are its nearest even and odd ones. */
static void price_subsets(
    trellis_tables *tables, int component, uint16_t value, int64_t price,
    uint16_t *nearest, int64_t *penalties
) {
    int32_t count = tables->starts[component + 1] - tables->starts[component];
    for (int set = 0; set < tables->set_count; set++) {
        int32_t first = set * tables->starts[tables->projection->rank] + tables->starts[component];
        int32_t below = 0;
        for (int32_t span = count - 1; span > 1; span -= span >> 1) {
            if (tables->values[first + below + (span >> 1)] <= value) below += span >> 1;
        }
        for (int32_t level = below; level < below + 2; level++) {
            int subset = 2 * set + parity_of(tables, component, (uint16_t)level);
            int64_t error = (int32_t)value - tables->values[first + level];
            penalties[subset] = (error * error << COST_BITS) + price * tables->costs[first + level];
            nearest[subset] = (uint16_t)level;
        }
    }
}

static void find_levels(trellis_tables *tables, const uint16_t *point, int64_t price, uint16_t *levels) {
    int rank = tables->projection->rank;
    uint16_t nearest[WSN_RANK][SUBSETS];
    uint8_t best_branches[WSN_RANK][MOST_TRELLIS_STATES];
    int64_t totals[MOST_TRELLIS_STATES] = {0, UNREACHED, UNREACHED, UNREACHED};
    for (int component = 0; component < rank; component++) {
        int64_t penalties[SUBSETS];
        int64_t next[MOST_TRELLIS_STATES];
        price_subsets(tables, component, point[component], price, nearest[component], penalties);
        for (int state = 0; state < tables->states; state++) {
            int branch = 2 * state; /* the first of the two that come into this state */
            int64_t first = totals[tables->sources[branch]] + penalties[tables->subsets[branch]];
            int64_t other = totals[tables->sources[branch + 1]] + penalties[tables->subsets[branch + 1]];
            next[state] = other < first ? other : first;
            best_branches[component][state] = (uint8_t)(branch + (other < first));
        }
        for (int state = 0; state < tables->states; state++) totals[state] = next[state];
    }
    int state = 0;
    for (int candidate = 1; candidate < tables->states; candidate++) {
        if (totals[candidate] < totals[state]) state = candidate;
    }
    for (int component = rank - 1; component >= 0; component--) {
        uint8_t branch = best_branches[component][state];
        levels[component] = nearest[component][tables->subsets[branch]];
        state = tables->sources[branch];
    }
}

/* A run of neighbouring components shares one Huffman word. Returns the message's bits. */
static int put_words(trellis_tables *tables, const uint16_t *levels, uint8_t *message) {
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    int state = 0;
    for (int run = 0; run < tables->run_count; run++) {
        int32_t word = tables->word_starts[run * tables->states + state];
        int32_t place_value = 1;
        for (int component = tables->run_firsts[run]; component < tables->run_firsts[run + 1]; component++) {
            word += place_value * levels[component];
            place_value *= tables->starts[component + 1] - tables->starts[component];
            state = tables->next_states[2 * state + parity_of(tables, component, levels[component])];
        }
        put_bits(&out, tables->words[word], tables->word_bits[word]);
    }
    return out.position;
}

/* ==== Keeping within a budget of bits (encoders/budget.py) ====
 *
 * A message that is too long is quantised again, nearer the commonest point and at a higher price a bit.
 */
enum { BIT_CREDIT = 256, RETREATS = 24, SHARE_BITS = 12 };
#define MOST_BIT_CREDIT (ONE << 30)
static WSN_ROM int32_t PRICE_RISES[RETREATS] = {
    5120, 6400, 8000, 10000, 12500, 15625, 19531, 24414, 30518, 38147, 47684, 59605, 74506, 93132, 116415,
    145519, 181899, 227374, 284217, 355271, 444089, 555112, 693889, 867362,
};
static WSN_ROM int16_t KEPT_SHARES[RETREATS] = {
    4095, 4088, 4073, 4050, 4015, 3968, 3908, 3833, 3743, 3637, 3513, 3372, 3212, 3031, 2831, 2610, 2366,
    2101, 1812, 1499, 1163, 801, 413, 0,
};

int wsn_budgeted(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    trellis_tables *tables = own_tables;
    int32_t *credit = &state->memory.credits.bits;
    uint16_t point[WSN_RANK];
    uint16_t moved[WSN_RANK];
    uint16_t levels[WSN_RANK];
    find_point(tables->projection, readings, point);
    *credit = least(*credit + tables->earned, MOST_BIT_CREDIT);
    int32_t most_bits = least(*credit / BIT_CREDIT, tables->max_bits);
    find_levels(tables, point, tables->price, levels);
    int bits = put_words(tables, levels, message);
    for (int retreat = 0; retreat < RETREATS && bits > most_bits; retreat++) {
        int32_t kept = KEPT_SHARES[retreat];
        int32_t given_up = (ONE << SHARE_BITS) - kept;
        for (int component = 0; component < tables->projection->rank; component++) {
            int32_t mixed = kept * point[component] + given_up * tables->commonest[component];
            moved[component] = (uint16_t)(mixed >> SHARE_BITS);
        }
        find_levels(tables, moved, (int64_t)tables->price * PRICE_RISES[retreat] >> SHARE_BITS, levels);
        bits = put_words(tables, levels, message);
    }
    *credit -= (int32_t)bits * BIT_CREDIT;
    return bits;
}
#endif
