#if WSN_PATH_BYTES
/* ==== A binary arithmetic coder in 16 bits (tolerance/arithmetic.py) ==== */

enum { ODDS_BITS = 12, SURE = 1 << ODDS_BITS, EVEN = SURE / 2, COST_UNITS = 16, CLOSING_BITS = 2 };
#define HALF 0x8000u
#define QUARTER 0x4000u

static void emit(wsn_path *path, uint8_t *bits, wsn_flag bit) {
    writer out = writer_on(bits, WSN_PATH_BYTES);
    out.position = path->position;
    put_bit(&out, bit);
    for (; path->pending > 0; path->pending--) put_bit(&out, !bit);
    path->position = (int16_t)out.position;
}

/* The lower part of the interval stands for yes. One that lies within a half is doubled. */
static void encode(wsn_path *path, uint8_t *bits, uint16_t chance, wsn_flag yes) {
    uint32_t width = (uint32_t)path->high - path->low + 1;
    uint16_t first_no = (uint16_t)(path->low + (width * chance >> ODDS_BITS));
    if (yes) path->high = (uint16_t)(first_no - 1);
    else path->low = first_no;
    for (;;) {
        unsigned start;
        if (path->high < HALF) start = 0;
        else if (path->low >= HALF) start = HALF;
        else if (path->low >= QUARTER && path->high < HALF + QUARTER) start = QUARTER;
        else return;
        path->low = (uint16_t)(2 * (path->low - start));
        path->high = (uint16_t)(2 * (path->high - start) + 1);
        if (start == QUARTER) path->pending++;
        else emit(path, bits, start == HALF);
    }
}

static int closed_length(const wsn_path *path) { return path->position + path->pending + CLOSING_BITS; }

/* ==== The code for a path, which is one coarse level for each epoch (tolerance/path_code.py) ====
 *
 * Each `put` returns the cost of its decisions. It also writes them, unless `bits` is NULL.
 */
enum { CHANGES, VANISHES, TURNS, LARGER, SIZE_DECISIONS = 2, COUNTED_SIZES = 6 };
static WSN_ROM int16_t AGE_CLASS_STARTS[WSN_AGE_CLASSES] = {0, 1, 3, 8, 24, 96};

static int age_class(const wsn_path *path) {
    int index = 0;
    while (index + 1 < WSN_AGE_CLASSES && path->age >= AGE_CLASS_STARTS[index + 1]) index++;
    return index;
}

static int32_t current_level(const wsn_path *path) { return path->is_absent ? WSN_MISSING : path->level; }

static int put_decision(wsn_path *path, uint8_t *bits, uint16_t chance, wsn_flag yes) {
    if (bits) encode(path, bits, chance, yes);
    uint32_t taken = yes ? chance : (uint32_t)SURE - chance;
    int whole = ODDS_BITS - 1; /* -log2 is taken as straight between powers of two */
    while (taken >> whole == 0) whole--;
    return COST_UNITS * (ODDS_BITS - whole + 1) - (int)(taken * COST_UNITS >> whole);
}

/* An Exp-Golomb code of even chances. */
static int put_number(wsn_path *path, uint8_t *bits, uint32_t number) {
    uint32_t top = 1;
    int cost = 0;
    for (; top <= (number + 1) / 2; top *= 2) cost += put_decision(path, bits, EVEN, 0);
    for (; top; top /= 2) cost += put_decision(path, bits, EVEN, ((number + 1) & top) != 0);
    return cost;
}

static int put_step(wsn_path *path, uint8_t *bits, log_channel *channel, int32_t level) {
    int situation = (int)size_of(path->move) * WSN_AGE_CLASSES + age_class(path);
    WSN_ROM uint16_t *chances = channel->chances + situation * WSN_DECISIONS;
    wsn_flag changes = level != current_level(path);
    int cost = put_decision(path, bits, chances[CHANGES], changes);
    if (!changes) return cost;
    wsn_flag falls = level < path->level;
    uint32_t size = gap_between(level, path->level);
    if (path->is_absent) {
        cost += put_decision(path, bits, EVEN, falls);
        return cost + put_number(path, bits, size);
    }
    cost += put_decision(path, bits, chances[VANISHES], level == WSN_MISSING);
    if (level == WSN_MISSING) return cost;
    wsn_flag turns = falls != (path->move < 0);
    cost += put_decision(path, bits, chances[TURNS], turns);
    for (uint8_t smaller = 1; smaller <= size && smaller <= COUNTED_SIZES; smaller++) {
        int asked = LARGER + turns * SIZE_DECISIONS + (int)least(smaller, SIZE_DECISIONS) - 1;
        cost += put_decision(path, bits, chances[asked], size > smaller);
    }
    return size > COUNTED_SIZES ? cost + put_number(path, bits, size - COUNTED_SIZES - 1) : cost;
}

static void follow(wsn_path *path, int32_t level) {
    if (level == current_level(path)) {
        path->age++;
        return;
    }
    wsn_flag is_move = level != WSN_MISSING && !path->is_absent;
    path->move = (int8_t)(is_move ? clamp(difference(level, path->level), WSN_SIZE_CLASSES - 1) : 0);
    path->age = 0;
    path->is_absent = level == WSN_MISSING;
    if (level != WSN_MISSING) path->level = level;
}

/* ==== Viterbi's search for the cheapest path within a channel's bound (tolerance/paths.py) ==== */

enum { FREE = -1, MOST_LEVELS = 3 };

/* The levels that a reading allows, rising. Returns how many. */
static int allowed_levels(log_channel *channel, int32_t reading, int32_t *levels) {
    levels[0] = WSN_MISSING;
    if (reading == WSN_MISSING) return 1;
    int32_t nearest = level_of(&channel->coarse, reading);
    int count = 0;
    for (int offset = -1; offset <= 1; offset++) {
        if (offset != 0 && nearest == offset * LARGEST) continue;
        uint32_t error = gap_between(count_of(&channel->coarse, nearest + offset), reading);
        if (error <= (uint32_t)channel->bound) levels[count++] = nearest + offset;
    }
    return count;
}

static void free_paths(wsn_paths *paths) {
    for (int place = 0; place < WSN_SURVIVORS; place++) paths->heads[place].cost = FREE;
}

static void start_paths(log_channel *channel, wsn_paths *paths, int32_t reading) {
    int32_t levels[MOST_LEVELS];
    int count = allowed_levels(channel, reading, levels);
    free_paths(paths);
    for (int place = 0; place < count; place++) {
        writer out = writer_on(paths->bits[place], WSN_PATH_BYTES);
        put_level(&out, &channel->coarse, levels[place]);
        wsn_path *path = &paths->heads[place];
        path->cost = (int32_t)COST_UNITS * out.position;
        path->is_absent = reading == WSN_MISSING;
        path->level = path->is_absent ? channel->coarse.centre : levels[place];
        path->age = 0;
        path->move = 0;
        path->position = (int16_t)out.position;
        path->pending = 0;
        path->low = 0;
        path->high = UINT16_MAX;
    }
}

static wsn_flag are_alike(const wsn_path *a, const wsn_path *b) {
    return current_level(a) == current_level(b) && a->move == b->move && age_class(a) == age_class(b);
}

/* Gives a path the place of its like, or a free one, or the dearest, if it is cheaper. */
static void offer(wsn_paths *paths, const wsn_path *offered) {
    wsn_path *rival = paths->heads;
    for (wsn_path *path = paths->heads; path < paths->heads + WSN_SURVIVORS; path++) {
        if (path->cost == FREE || are_alike(path, offered)) { /* places fill in order, so its like is first */
            rival = path;
            break;
        }
        if (path->cost > rival->cost) rival = path;
    }
    if (rival->cost == FREE || offered->cost < rival->cost) *rival = *offered;
}

/* The next generation. If `stays`, a reading is missing but not yet absent, and each path keeps its level. */
static void extend_paths(
    log_channel *channel, const wsn_paths *old, wsn_paths *next, int32_t reading, wsn_flag stays
) {
    int32_t levels[MOST_LEVELS];
    int count = allowed_levels(channel, reading, levels);
    free_paths(next);
    for (uint8_t parent = 0; parent < WSN_SURVIVORS && old->heads[parent].cost != FREE; parent++) {
        for (int choice = 0; choice < count; choice++) {
            wsn_path offered = old->heads[parent];
            int32_t level = stays ? current_level(&offered) : levels[choice];
            offered.cost += put_step(&offered, NULL, channel, level);
            offered.parent = parent;
            follow(&offered, level);
            offer(next, &offered);
        }
    }
    /* Each survivor takes its parent's bits, and then writes its own step. */
    for (int place = 0; place < WSN_SURVIVORS && next->heads[place].cost != FREE; place++) {
        wsn_path *path = &next->heads[place];
        uint8_t parent = path->parent;
        int32_t level = current_level(path);
        *path = old->heads[parent];
        int bytes = (int)least((path->position + 7) >> 3, WSN_PATH_BYTES);
        for (int index = 0; index < bytes; index++) next->bits[place][index] = old->bits[parent][index];
        path->cost += put_step(path, next->bits[place], channel, level);
        follow(path, level);
    }
}

static int shortest(const wsn_paths *paths) {
    int best = 0;
    for (int place = 1; place < WSN_SURVIVORS && paths->heads[place].cost != FREE; place++) {
        if (closed_length(&paths->heads[place]) < closed_length(&paths->heads[best])) best = place;
    }
    return best;
}

/* ==== A long deadline: news waits, and then goes as one stretch of paths (tolerance/waiting.py) ==== */

/* The bits that a message would have left, after the shortest of each channel's paths. */
static int32_t room_after(log_tables *tables, const wsn_paths *paths, int32_t epochs) {
    int flags = 2 + tables->forecasts; /* full, behind, and whether a snapshot follows */
    int framing = tables->counter_bits + tables->backoff_bits + tables->length_bits + flags;
    int32_t room = tables->max_bits - framing;
    for (int number = 0; number < tables->count && epochs > 0; number++) {
        const wsn_path *path = &paths[number].heads[shortest(&paths[number])];
        room -= epochs > 1 ? closed_length(path) : path->position;
    }
    return room;
}

static void start_stretch(log_tables *tables, wsn_tolerance_memory *memory) {
    for (int number = 0; number < tables->count; number++) {
        int32_t reading = latest(tables, &memory->channels[number]);
        start_paths(&tables->channels[number], &memory->paths[memory->generation][number], reading);
    }
    memory->recorded = 1;
}

/* Adds this epoch to the paths. False, with the paths as they were, if the message would be too long. */
static wsn_flag record_epoch(log_tables *tables, wsn_tolerance_memory *memory) {
    if (memory->recorded == 0) {
        start_stretch(tables, memory); /* a design leaves room for any single epoch */
        return 1;
    }
    const wsn_paths *old = memory->paths[memory->generation];
    wsn_paths *next = memory->paths[!memory->generation];
    for (int number = 0; number < tables->count; number++) {
        const wsn_channel_memory *own = &memory->channels[number];
        int32_t reading = was_read(own) ? own->last : WSN_MISSING;
        wsn_flag stays = !was_read(own) && own->missed < tables->patience;
        extend_paths(&tables->channels[number], &old[number], &next[number], reading, stays);
    }
    if (room_after(tables, next, memory->recorded + 1) < 0) return 0;
    memory->generation = !memory->generation;
    memory->recorded++;
    return 1;
}

static void put_stretch(writer *out, log_tables *tables, wsn_tolerance_memory *memory, wsn_flag is_behind) {
    begin_message(out, tables, memory, is_behind);
    wsn_flag is_full = memory->recorded == tables->span && !is_behind;
    put_bit(out, is_full);
    if (!is_full) {
        put_bits(out, (uint32_t)memory->recorded - 1, tables->length_bits);
        put_bit(out, is_behind);
    }
    int32_t last_levels[WSN_TOLERANCE_CHANNELS];
    for (int number = 0; number < tables->count; number++) {
        wsn_paths *paths = &memory->paths[memory->generation][number];
        int best = shortest(paths);
        wsn_path *path = &paths->heads[best];
        if (memory->recorded > 1) { /* two more bits end the code, whatever follows it */
            path->pending++;
            emit(path, paths->bits[best], path->low >= QUARTER);
        }
        copy_bits(out, paths->bits[best], path->position);
        last_levels[number] = current_level(path);
    }
    memory->recorded = 0;

    int after_paths = out->position;
    if (tables->forecasts && !is_behind) {
        put_bit(out, 1);
        put_forecasts(out, tables, memory);
        if (out->position <= tables->max_bits) return;
    }
    out->position = after_paths;
    put_bits(out, 0, tables->forecasts);
    for (int number = 0; number < tables->count; number++) {
        hold(&memory->channels[number].held, count_of(&tables->channels[number].coarse, last_levels[number]));
    }
}

int wsn_stretches(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    log_tables *tables = own_tables;
    wsn_tolerance_memory *memory = &state->memory.tolerance;
    wsn_flag is_due = take_readings(state, readings);
    /* If a message is due in every span anyway, it records all epochs: a full stretch has a short header. */
    wsn_flag records_all = tables->longest_silence == tables->span && memory->has_read;
    if (!is_due && !records_all && memory->waited == 0) return WSN_SILENT;

    int32_t room_before = room_after(tables, memory->paths[memory->generation], memory->recorded);
    wsn_flag is_behind = !record_epoch(tables, memory);
    int32_t room = room_after(tables, memory->paths[memory->generation], memory->recorded);
    wsn_flag is_crowded = room < room_before - room; /* another epoch like this one would not fit */
    if (!is_due && !is_behind && !is_crowded && memory->recorded < tables->span) return WSN_SILENT;

    writer out = writer_on(message, WSN_MAX_MESSAGE);
    put_stretch(&out, tables, memory, is_behind);
    if (is_behind) { /* there was no room for this epoch, so it starts the next stretch */
        start_stretch(tables, memory);
        memory->waited = 1;
        memory->has_read = 1;
    }
    return out.position;
}
#endif
