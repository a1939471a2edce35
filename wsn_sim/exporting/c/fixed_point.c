#if WSN_SYMBOL_SLOTS
/* ==== Powers of two and logarithms (encoders/fixed_point.py) ====
 *
 * Chances are multiples of 2^-30. Logarithms are to base 2, in multiples of 2^-16.
 */
enum { CHANCE_BITS = 30, LOG_BITS = 16, TABLE_BITS = 5 };
#define CERTAIN (ONE << CHANCE_BITS)

/* 2^(-i / 32), as chances */
static WSN_ROM int32_t HALVINGS[] = {
    1073741824, 1050733751, 1028218693, 1006186087, 984625594, 963527098, 942880699, 922676710, 902905651,
    883558244, 864625413, 846098274, 827968132, 810226483, 792865000, 775875538, 759250125, 742980960,
    727060411, 711481005, 696235434, 681316545, 666717336, 652430958, 638450708, 624770026, 611382493,
    598281827, 585461881, 572916640, 560640218, 548626854, 536870912,
};

/* a * b, from their halves. A small core would otherwise multiply in all 64 bits, at twice the cost. */
static inline int64_t product(int32_t a, int32_t b) {
    int32_t a_low = a & 0xFFFF;
    int32_t b_low = b & 0xFFFF;
    uint32_t lowest = (uint32_t)a_low * (uint32_t)b_low;
    int32_t first = (a >> 16) * b_low + (int32_t)(lowest >> 16);
    int32_t second = a_low * (b >> 16) + (first & 0xFFFF);
    int32_t high = (a >> 16) * (b >> 16) + (first >> 16) + (second >> 16);
    return high * (INT64_C(1) << 32) | ((uint32_t)second << 16 | (lowest & 0xFFFF));
}

/* a * b / 2^30, rounded down */
static inline int32_t times_chance(int32_t a, int32_t b) { return (int32_t)(product(a, b) >> CHANCE_BITS); }

/* A straight line between the table's points, at a fraction that is in multiples of 2^-30. */
static inline int32_t between(WSN_ROM int32_t *table, int32_t fraction) {
    int point = (int)(fraction >> (CHANCE_BITS - TABLE_BITS));
    int32_t rest = fraction & ((CERTAIN >> TABLE_BITS) - 1);
    return table[point] + times_chance(table[point + 1] - table[point], rest << TABLE_BITS);
}

/* 2^log, for a logarithm that is not above zero. It is never less than one unit. */
static inline int32_t chance_of(int32_t log) {
    int32_t fraction = (-log & ((ONE << LOG_BITS) - 1)) << (CHANCE_BITS - LOG_BITS);
    return most(between(HALVINGS, fraction) >> least(-log >> LOG_BITS, CHANCE_BITS), 1);
}

/* log2(1 + i / 32) */
static WSN_ROM int32_t LOGS[] = {
    0, 2909, 5732, 8473, 11136, 13727, 16248, 18704, 21098, 23433, 25711, 27936, 30109, 32234, 34312, 36346,
    38336, 40286, 42196, 44068, 45904, 47705, 49472, 51207, 52911, 54584, 56229, 57845, 59434, 60997, 62534,
    64047, 65536,
};

static inline int32_t log_of_chance(int32_t chance) {
    int doublings = CHANCE_BITS + 1 - bit_length((uint32_t)chance);
    return between(LOGS, (chance << doublings) - CERTAIN) - ((int32_t)doublings << LOG_BITS);
}
#endif
