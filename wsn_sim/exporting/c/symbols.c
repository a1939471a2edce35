#if WSN_SYMBOL_SLOTS
/* ==== Readings as symbols (fitting/dataset.py), and sending them as they are (encoders/raw.py) ==== */

enum { NO_SYMBOL = 0 }; /* symbols are counted from 1 here */

static int32_t symbol_of(WSN_ROM wsn_slot *slot, int32_t reading) {
    if (reading == WSN_MISSING) return NO_SYMBOL;
    if (!slot->thresholds) return reading >= 0 && reading < slot->symbols ? reading + 1 : NO_SYMBOL;
    int32_t symbol = 1;
    while (symbol < slot->symbols && reading >= slot->thresholds[symbol - 1]) symbol++;
    return symbol;
}

/* False if a message could hold only stand-ins. The node then has nothing true to say. */
static wsn_flag read_symbols(WSN_ROM wsn_sensor *sensor, const int32_t *readings, int32_t *symbols) {
    int stand_ins = 0;
    for (int number = 0; number < sensor->count; number++) {
        WSN_ROM wsn_slot *slot = &sensor->slots[number];
        int32_t symbol = symbol_of(slot, readings[number]);
        symbols[number] = symbol == NO_SYMBOL ? slot->stand_in : symbol;
        stand_ins += symbols[number] != symbol;
    }
    return stand_ins < sensor->count;
}

static int put_symbols(WSN_ROM wsn_sensor *sensor, const int32_t *symbols, uint8_t *message) {
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    for (int number = 0; number < sensor->count; number++) {
        WSN_ROM wsn_slot *slot = &sensor->slots[number];
        int32_t first_symbol = slot->stand_in == NO_SYMBOL ? NO_SYMBOL : 1;
        put_bits(&out, (uint32_t)(symbols[number] - first_symbol), slot->raw_bits);
    }
    return out.position;
}

int wsn_raw(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    WSN_ROM wsn_sensor *sensor = own_tables;
    int32_t symbols[WSN_SYMBOL_SLOTS];
    (void)state;
    if (!read_symbols(sensor, readings, symbols)) return WSN_SILENT;
    return put_symbols(sensor, symbols, message);
}
#endif
