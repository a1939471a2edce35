#if WSN_TOLERANCE_CHANNELS
/* ==== Levels (tolerance/bits.py). It all fits 32 bits. ==== */

typedef WSN_ROM wsn_tolerance_tables log_tables;
typedef WSN_ROM wsn_channel log_channel;

static int32_t clamp(int32_t value, int32_t limit) { return most(-limit, least(limit, value)); }

static int32_t size_of(int32_t value) { return value < 0 ? -value : value; }

static uint32_t gap_between(int32_t a, int32_t b) {
    return a < b ? (uint32_t)b - (uint32_t)a : (uint32_t)a - (uint32_t)b;
}

/* A size that is too large is cut. */
static int32_t with_sign(uint32_t size, wsn_flag is_negative) {
    int32_t cut = size > (uint32_t)LARGEST ? LARGEST : (int32_t)size;
    return is_negative ? -cut : cut;
}

static int32_t difference(int32_t a, int32_t b) { return with_sign(gap_between(a, b), a < b); }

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
static uint32_t folded(int32_t value) { return 2 * (uint32_t)size_of(value) - (value < 0); }

static int32_t level_of(WSN_ROM wsn_grid *grid, int32_t count) {
    return count == WSN_MISSING ? WSN_MISSING : nearest_quotient(count, (uint32_t)grid->step);
}

static int32_t count_of(WSN_ROM wsn_grid *grid, int32_t level) {
    if (level == WSN_MISSING) return WSN_MISSING;
    return with_sign((uint32_t)size_of(level) * (uint32_t)grid->step, level < 0);
}

static int32_t on_grid(WSN_ROM wsn_grid *grid, int32_t count) {
    return count_of(grid, level_of(grid, count));
}

/* 0 and its distance from the centre, where a code of zero means absent; or else 1 and the level. */
static void put_level(writer *out, WSN_ROM wsn_grid *grid, int32_t level) {
    uint32_t near_code = level == WSN_MISSING ? 0 : folded(difference(level, grid->centre)) + 1;
    wsn_flag is_far = near_code >> grid->near_bits != 0;
    put_bit(out, is_far);
    put_bits(out, is_far ? folded(level) : near_code, is_far ? grid->far_bits : grid->near_bits);
}

/* ==== What a node remembers of each channel's past (tolerance/trends.py) ==== */

enum { FRACTION = 64, INPUT_BITS = 6, INPUT_ONE = 1 << INPUT_BITS, INPUT_LIMIT = 3 * INPUT_ONE };
enum { LARGEST_CHANGE = 16, LARGEST_ROUGHNESS = 4, ROUGHNESS_SHIFT = 3 };
enum { PROFILE_UNITS = 16, PROFILE_DAYS = 4, SLOT_PARTS = 16 };
enum { PROFILE = WSN_MEANS, OTHERS = PROFILE + 3, BIAS = OTHERS + 2, RECENT_MEAN = 1, CONSTANT = 64 };
#define LARGEST_DISTANCE (ONE << 23)

static void observe(log_tables *tables, int32_t bound, wsn_channel_memory *own, int32_t reading) {
    int32_t change = 0;
    if (reading == WSN_MISSING) {
        if (own->missed < UINT16_MAX) own->missed++;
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

/* The time of day, in parts of a slot. */
static unsigned time_of_day(log_tables *tables, const wsn_tolerance_memory *memory) {
    return (unsigned)((uint32_t)memory->phase * (WSN_DAY_SLOTS * SLOT_PARTS) / (uint32_t)tables->day_epochs);
}

static void end_slot(int32_t bound, wsn_channel_memory *own, unsigned slot, unsigned days) {
    int32_t change = clamp(nearest_quotient(own->slot_change * PROFILE_UNITS, (uint32_t)bound + 1), INT8_MAX);
    int32_t before = own->profile[slot];
    own->profile[slot] = (int8_t)(before + nearest_quotient(change - before, days + 1));
    own->slot_change = 0;
}

static void advance_day(log_tables *tables, wsn_tolerance_memory *memory) {
    unsigned slot = time_of_day(tables, memory) / SLOT_PARTS;
    memory->phase++;
    if (time_of_day(tables, memory) / SLOT_PARTS == slot) return;
    for (int number = 0; number < tables->count; number++) {
        end_slot(tables->channels[number].bound, &memory->channels[number], slot, memory->days);
    }
    if (memory->phase == tables->day_epochs) {
        memory->phase = 0;
        if (memory->days < PROFILE_DAYS - 1) memory->days++;
    }
}

static int profile_at(const wsn_channel_memory *own, int slot) {
    return own->profile[slot < 0 ? slot + WSN_DAY_SLOTS : slot < WSN_DAY_SLOTS ? slot : slot - WSN_DAY_SLOTS];
}

/* The profile's change over one slot's time, from so many slots after the time of day. */
static int usual_change(const wsn_channel_memory *own, unsigned now, int slots_ahead) {
    int slot = (int)(now / SLOT_PARTS) + slots_ahead;
    int part = (int)(now % SLOT_PARTS);
    return profile_at(own, slot) * (SLOT_PARTS - part) + profile_at(own, slot + 1) * part;
}

static int32_t trend_of(const wsn_channel_memory *channels, int count, int number, unsigned now, int input) {
    const wsn_channel_memory *own = &channels[number];
    if (input < PROFILE) return own->distances[input];
    if (input < OTHERS - 1) return usual_change(own, now, input - PROFILE - 1);
    if (input < OTHERS) return usual_change(own, now, 1) + usual_change(own, now, 2);
    if (input >= BIAS) return input == WSN_SIGNED_INPUTS ? own->roughness : CONSTANT;
    int other = number + 1 + input - OTHERS;
    if (other - number >= count) return 0;
    return channels[other < count ? other : other - count].distances[RECENT_MEAN];
}

/* ==== The forecast that node and server share (tolerance/forecast.py) ====
 *
 * At a lead of h epochs after a reading y, in fine steps: f(h) = y + a + 2 b h / (h + t1) + 4 c h / (h + t2).
 */
enum { WEIGHT_BITS = 8, LARGEST_HIDDEN = 4095, CURVE_BITS = 8, LARGEST_OFFSET = 7, LARGEST_TERM = 63 };
enum { UNSIGNED_INPUTS = WSN_INPUTS - WSN_SIGNED_INPUTS };
enum { STEADY_MEAN = 2, STEADY_CHANGES = 8, CLEAR_MOVE = 12 };
#define LONGEST_LEAD (ONE << 22)

/* f(lead) - y, in counts. */
static int32_t rise_at(log_tables *tables, int32_t step, const wsn_forecast *held, int32_t lead) {
    lead = least(lead, LONGEST_LEAD);
    int32_t rise = held->terms[0] * (ONE << CURVE_BITS);
    for (int shape = 0; shape < WSN_SHAPES; shape++) {
        uint32_t half_way = (uint32_t)tables->shape_epochs[shape];
        uint32_t curve = ((uint32_t)lead << CURVE_BITS) / ((uint32_t)lead + half_way);
        rise += held->terms[1 + shape] * (2 << shape) * (int32_t)curve;
    }
    int32_t whole_steps = size_of(rise) >> CURVE_BITS; /* apart from the rest, lest the product overflow */
    int32_t size = whole_steps * step + nearest_shift((size_of(rise) & 0xFF) * step, CURVE_BITS);
    return rise < 0 ? -size : size;
}

static int32_t dot(WSN_ROM int16_t *weights, const int16_t *inputs, int count) {
    int32_t sum = 0;
    while (count-- > 0) sum += (int32_t)weights[count] * inputs[count];
    return sum;
}

/* A small network gives (a, b, c) from the trends. It treats a fall as the mirror of a rise. */
static void choose_terms(log_tables *tables, wsn_tolerance_memory *memory, int number) {
    log_channel *channel = &tables->channels[number];
    unsigned now = time_of_day(tables, memory);
    int16_t inputs[WSN_INPUTS];
    for (int input = 0; input < WSN_INPUTS; input++) {
        int32_t trend = trend_of(memory->channels, tables->count, number, now, input);
        uint32_t damping = (uint32_t)size_of(trend) + (uint32_t)channel->knees[input];
        inputs[input] = (int16_t)nearest_quotient(trend * INPUT_LIMIT, damping);
    }
    int16_t hidden[WSN_HIDDEN];
    for (int unit = 0; unit < WSN_HIDDEN; unit++) {
        WSN_ROM int16_t *weights = channel->hidden_weights + unit * WSN_INPUTS;
        int32_t odd = dot(weights, inputs, WSN_SIGNED_INPUTS);
        int32_t even = dot(weights + WSN_SIGNED_INPUTS, inputs + WSN_SIGNED_INPUTS, UNSIGNED_INPUTS);
        int32_t activity = most(even + odd, 0) - most(even - odd, 0);
        hidden[unit] = (int16_t)clamp(nearest_shift(activity, WEIGHT_BITS), LARGEST_HIDDEN);
    }
    for (int term = 0; term < WSN_TERMS; term++) {
        int32_t sum = dot(channel->direct_weights + term * WSN_SIGNED_INPUTS, inputs, WSN_SIGNED_INPUTS);
        sum += dot(channel->output_weights + term * WSN_HIDDEN, hidden, WSN_HIDDEN);
        int32_t limit = term == 0 ? LARGEST_OFFSET : LARGEST_TERM;
        int32_t value = clamp(nearest_shift(sum, WEIGHT_BITS + INPUT_BITS), limit);
        memory->channels[number].held.terms[term] = (int8_t)value;
    }
}

/* Whether a channel's forecast clearly carries on a steady trend. Such a one seldom fails early. */
static wsn_flag is_safe(const wsn_channel_memory *own) {
    int32_t distance = own->distances[STEADY_MEAN];
    int half_steps = 2 * own->held.terms[0] + 3 * own->held.terms[1] + 2 * own->held.terms[2];
    if (size_of(distance) <= STEADY_CHANGES * own->roughness) return 0;
    return (distance > 0 ? half_steps : -half_steps) >= CLEAR_MOVE;
}
#endif
