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

/* False if a reading is missing and the design has no code for that. The sample is then passed over. */
static wsn_flag read_symbols(WSN_ROM wsn_sensor *sensor, const int32_t *readings, int32_t *symbols) {
    for (int slot = 0; slot < sensor->count; slot++) {
        symbols[slot] = symbol_of(&sensor->slots[slot], readings[slot]);
        if (symbols[slot] == NO_SYMBOL && !sensor->can_miss) return 0;
    }
    return 1;
}

static int put_symbols(WSN_ROM wsn_sensor *sensor, const int32_t *symbols, uint8_t *message) {
    writer out = writer_on(message, WSN_MAX_MESSAGE);
    for (int slot = 0; slot < sensor->count; slot++) {
        put_bits(&out, (uint32_t)(symbols[slot] - !sensor->can_miss), sensor->slots[slot].raw_bits);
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
