#if WSN_TOLERANCE_CHANNELS
/* ==== Levels (tolerance/bits.py). The difference of two readings needs 33 bits. ==== */

typedef WSN_ROM wsn_tolerance_tables log_tables;

static int32_t clamp(int32_t value, int32_t limit) { return most(-limit, least(limit, value)); }

/* Both of these cut their result to 32 bits. */
static int32_t narrowed(int64_t value) {
    uint64_t size = (uint64_t)(value < 0 ? -value : value);
    return size >> 31 == 0 ? (int32_t)value : value < 0 ? -LARGEST : LARGEST;
}

static int32_t difference(int32_t a, int32_t b) {
    uint32_t gap = (uint32_t)most(a, b) - (uint32_t)least(a, b);
    int32_t size = gap >> 31 ? LARGEST : (int32_t)gap;
    return a < b ? -size : size;
}

static int32_t size_of(int32_t value) { return value < 0 ? -value : value; }

/* Both of these round half away from zero. */
static int32_t nearest_quotient(int32_t value, uint32_t divisor) {
    int32_t size = (int32_t)(((uint32_t)size_of(value) + divisor / 2) / divisor);
    return value < 0 ? -size : size;
}

static int32_t nearest_shift(int32_t value, int shift) {
    int32_t size = (int32_t)(((uint32_t)size_of(value) + (UINT32_C(1) << shift >> 1)) >> shift);
    return value < 0 ? -size : size;
}

/* 0, -1, 1, -2, ... as 0, 1, 2, 3, ... */
static uint64_t folded(int64_t value) { return (uint64_t)(value < 0 ? -2 * value - 1 : 2 * value); }

static int32_t level_of(WSN_ROM wsn_grid *grid, int32_t count) {
    return count == WSN_MISSING ? WSN_MISSING : nearest_quotient(count, (uint32_t)grid->step);
}

static int32_t count_of(WSN_ROM wsn_grid *grid, int32_t level) {
    return level == WSN_MISSING ? WSN_MISSING : narrowed((int64_t)level * grid->step);
}

static int32_t on_grid(WSN_ROM wsn_grid *grid, int32_t count) {
    return count_of(grid, level_of(grid, count));
}

/* 0 and its distance from the centre, where a code of zero means absent; or else 1 and the level. */
static void put_level(writer *out, WSN_ROM wsn_grid *grid, int32_t level) {
    uint64_t near_code = level == WSN_MISSING ? 0 : folded((int64_t)level - grid->centre) + 1;
    wsn_flag is_far = near_code >> grid->near_bits != 0;
    put_bit(out, is_far);
    put_bits(out, (uint32_t)(is_far ? folded(level) : near_code), is_far ? grid->far_bits : grid->near_bits);
}

/* ==== What a node remembers of each channel's past (tolerance/trends.py) ==== */

enum { FRACTION = 64, INPUT_BITS = 6, INPUT_ONE = 1 << INPUT_BITS, INPUT_LIMIT = 3 * INPUT_ONE };
enum { LARGEST_CHANGE = 16, LARGEST_ROUGHNESS = 4, ROUGHNESS_SHIFT = 3 };
enum { PROFILE_UNITS = 16, PROFILE_DAYS = 4, SLOT_PARTS = 16 };
#define LARGEST_DISTANCE (ONE << 23)

static void observe(log_tables *tables, int32_t bound, wsn_channel_memory *own, int32_t reading) {
    int32_t change = 0;
    if (reading == WSN_MISSING) {
        own->missed = least(own->missed, LARGEST - 1) + 1;
    } else {
        if (own->missed < tables->patience) { /* what happened during an absence is no trend */
            change = clamp(difference(reading, own->last), LARGEST_CHANGE * bound);
            change = clamp(change, LARGEST_DISTANCE / FRACTION);
        }
        own->last = reading;
        own->missed = 0;
    }
    for (int mean = 0; mean < WSN_MEANS; mean++) {
        int32_t distance = own->distances[mean];
        distance -= nearest_shift(distance, tables->mean_shifts[mean]);
        own->distances[mean] = clamp(distance + FRACTION * change, LARGEST_DISTANCE);
    }
    int32_t size = FRACTION * least(size_of(change), LARGEST_ROUGHNESS * bound);
    own->roughness += nearest_shift(size - own->roughness, ROUGHNESS_SHIFT);
    own->slot_change = clamp(own->slot_change + change, LARGEST_DISTANCE);
}

static void advance_day(log_tables *tables, wsn_tolerance_memory *memory) {
    int32_t slot = memory->phase * WSN_DAY_SLOTS / tables->day_epochs;
    memory->phase++;
    if (memory->phase * WSN_DAY_SLOTS < (slot + 1) * tables->day_epochs) return;
    for (int number = 0; number < tables->count; number++) {
        wsn_channel_memory *own = &memory->channels[number];
        uint32_t unit = (uint32_t)tables->channels[number].bound + 1;
        int32_t change = clamp(nearest_quotient(own->slot_change * PROFILE_UNITS, unit), INT8_MAX);
        int32_t usual = own->profile[slot];
        own->profile[slot] = (int8_t)(usual + nearest_quotient(change - usual, memory->days + 1u));
        own->slot_change = 0;
    }
    if (memory->phase == tables->day_epochs) {
        memory->phase = 0;
        memory->days = (uint8_t)least(memory->days + 1, PROFILE_DAYS - 1);
    }
}

/* The profile's change over one slot's time, from so many slots after `now`, which is in parts of a slot. */
static int usual_change(const wsn_channel_memory *own, unsigned now, int slots_ahead) {
    unsigned slot = now / SLOT_PARTS + (unsigned)(WSN_DAY_SLOTS + slots_ahead);
    int first = own->profile[slot % WSN_DAY_SLOTS];
    int second = own->profile[(slot + 1) % WSN_DAY_SLOTS];
    return first * SLOT_PARTS + (second - first) * (int)(now % SLOT_PARTS);
}

static int32_t trend_of(const wsn_channel_memory *own, unsigned now, int input) {
    switch (input) {
    case WSN_MEANS: return usual_change(own, now, -1);
    case WSN_MEANS + 1: return usual_change(own, now, 0);
    case WSN_MEANS + 2: return usual_change(own, now, 1) + usual_change(own, now, 2);
    case WSN_SIGNED_INPUTS: return own->roughness;
    default: return own->distances[input];
    }
}

/* ==== The forecast that node and server share (tolerance/forecast.py) ====
 *
 * At a lead of h epochs after a reading y, in fine steps: f(h) = y + a + 2 b h / (h + t1) + 4 c h / (h + t2).
 */
enum { WEIGHT_BITS = 8, LARGEST_HIDDEN = 4095, CURVE_BITS = 8, LARGEST_OFFSET = 7, LARGEST_TERM = 63 };
#define LONGEST_LEAD (ONE << 22)

static int64_t forecast_at(log_tables *tables, int32_t step, const wsn_forecast *held, int32_t lead) {
    lead = least(lead, LONGEST_LEAD);
    int32_t rise = held->terms[0] * (ONE << CURVE_BITS);
    for (int shape = 0; shape < WSN_SHAPES; shape++) {
        uint32_t half_way = (uint32_t)tables->shape_epochs[shape];
        uint32_t curve = ((uint32_t)lead << CURVE_BITS) / ((uint32_t)lead + half_way);
        rise += held->terms[1 + shape] * (2 << shape) * (int32_t)curve;
    }
    int64_t size = ((int64_t)size_of(rise) * step + (1 << (CURVE_BITS - 1))) >> CURVE_BITS;
    return held->reading + (rise < 0 ? -size : size);
}

/* Over inputs `first` to `end` - 1, from one column of a table with so many columns. */
static int32_t weighted_sum(WSN_ROM int16_t *column, int columns, const int16_t *inputs, int first, int end) {
    int32_t sum = 0;
    for (int index = first; index < end; index++) sum += (int32_t)column[index * columns] * inputs[index];
    return sum;
}

/* A small network gives (a, b, c) from the trends. It treats a fall as the mirror of a rise. */
static void choose_terms(WSN_ROM wsn_channel *channel, wsn_channel_memory *own, unsigned now) {
    int16_t inputs[WSN_INPUTS];
    for (int input = 0; input < WSN_INPUTS - 1; input++) {
        int32_t trend = trend_of(own, now, input);
        uint32_t damping = (uint32_t)size_of(trend) + (uint32_t)channel->knees[input];
        inputs[input] = (int16_t)nearest_quotient(trend * INPUT_LIMIT, damping);
    }
    inputs[WSN_INPUTS - 1] = INPUT_ONE;

    int16_t hidden[WSN_HIDDEN];
    for (int unit = 0; unit < WSN_HIDDEN; unit++) {
        WSN_ROM int16_t *weights = channel->hidden_weights + unit;
        int32_t odd = weighted_sum(weights, WSN_HIDDEN, inputs, 0, WSN_SIGNED_INPUTS);
        int32_t even = weighted_sum(weights, WSN_HIDDEN, inputs, WSN_SIGNED_INPUTS, WSN_INPUTS);
        int32_t activity = most(even + odd, 0) - most(even - odd, 0);
        hidden[unit] = (int16_t)clamp(nearest_shift(activity, WEIGHT_BITS), LARGEST_HIDDEN);
    }
    for (int term = 0; term < WSN_TERMS; term++) {
        int32_t sum = weighted_sum(channel->direct_weights + term, WSN_TERMS, inputs, 0, WSN_SIGNED_INPUTS);
        sum += weighted_sum(channel->output_weights + term, WSN_TERMS, hidden, 0, WSN_HIDDEN);
        int32_t limit = term == 0 ? LARGEST_OFFSET : LARGEST_TERM;
        own->held.terms[term] = (int8_t)clamp(nearest_shift(sum, WEIGHT_BITS + INPUT_BITS), limit);
    }
}
#endif
