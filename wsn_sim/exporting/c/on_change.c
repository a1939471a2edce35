#if WSN_ON_CHANGE_SLOTS
/* ==== Sending the symbols when one has moved (encoders/on_change.py) ==== */

#define SYMBOL_DRIFT INT32_C(256)
#define MOST_SYMBOLS (ONE << 22)

/* The furthest that any slot has moved. A reading that comes or goes has moved all the way. */
static int32_t furthest_move(WSN_ROM wsn_sensor *sensor, const int32_t *symbols, const int32_t *sent) {
    int32_t moved = 0;
    for (int slot = 0; slot < sensor->count; slot++) {
        int32_t move = symbols[slot] - sent[slot];
        if ((symbols[slot] == NO_SYMBOL) != (sent[slot] == NO_SYMBOL)) move = sensor->slots[slot].symbols;
        moved = most(moved, most(move, -move));
    }
    return moved;
}

int wsn_on_change(wsn_state *state, WSN_ROM void *own_tables, const int32_t *readings, uint8_t *message) {
    WSN_ROM wsn_on_change_tables *tables = own_tables;
    WSN_ROM wsn_sensor *sensor = &tables->sensor;
    wsn_on_change_memory *memory = &state->memory.on_change;
    int32_t symbols[WSN_SYMBOL_SLOTS];
    if (!read_symbols(sensor, readings, symbols)) {
        return pass_over(&tables->pacing, &memory->pacer, state->design->every);
    }
    int32_t moved = state->has_sampled ? furthest_move(sensor, symbols, memory->sent) : MOST_SYMBOLS + 1;
    state->has_sampled = 1;

    decision decided = decide(&tables->pacing, &memory->pacer, moved * SYMBOL_DRIFT, state->design->every);
    if (decided == KEEP_SILENT) return WSN_SILENT;
    if (decided == SEND_NEWS) {
        for (int slot = 0; slot < sensor->count; slot++) memory->sent[slot] = symbols[slot];
    }
    return put_symbols(sensor, memory->sent, message);
}
#endif
