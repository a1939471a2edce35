/* A sensor node, for every design of wsn-sim: C99, integers only, no heap and no library.
 *
 * Each section follows the simulator's module that it names, which gives the method and its reasons.
 * An int may have only 16 bits, so it holds nothing but indices and the lengths of messages.
 */
#include "wsn_node.h"

/* C leaves it to the compiler whether >> rounds a negative number down. This fails to compile if not. */
typedef char shifts_round_down[(-3 >> 1) == -2 ? 1 : -1];

#define LARGEST INT32_C(2147483647)
#define ONE INT32_C(1)

static inline int32_t least(int32_t a, int32_t b) { return a < b ? a : b; }
static inline int32_t most(int32_t a, int32_t b) { return a > b ? a : b; }

/* ==== Bits, highest first ==== */

/* Bits past the end are counted but not stored, so a caller can write first and then see if it fitted. */
typedef struct {
    uint8_t *data;
    int bytes;
    int position;
} writer;

static writer writer_on(uint8_t *data, int bytes) {
    writer out;
    out.data = data;
    out.bytes = bytes;
    out.position = 0;
    return out;
}

/* The rest of the byte is cleared, so that padding is zeros. */
static void put_bit(writer *out, wsn_flag bit) {
    int index = out->position >> 3;
    if (index < out->bytes) {
        unsigned mask = 0x80u >> (out->position & 7);
        unsigned earlier = mask == 0x80u ? 0 : out->data[index] & ~(2 * mask - 1);
        out->data[index] = (uint8_t)(bit ? earlier | mask : earlier);
    }
    out->position++;
}

static void put_bits(writer *out, uint32_t value, int width) {
    for (; width > 32; width--) put_bit(out, 0);
    for (uint32_t mask = width ? UINT32_C(1) << (width - 1) : 0; mask; mask >>= 1) {
        put_bit(out, (value & mask) != 0);
    }
}

static void copy_bits(writer *out, const uint8_t *data, int count) {
    int index = 0;
    for (; out->position % 8 == 0 && index + 8 <= count && out->position / 8 < out->bytes; index += 8) {
        out->data[out->position / 8] = data[index / 8];
        out->position += 8;
    }
    for (; index < count; index++) put_bit(out, data[index >> 3] >> (7 - (index & 7)) & 1);
}

static inline int bit_length(uint32_t value) {
    int length = 0;
    for (; value >> 8; value >>= 8) length += 8;
    for (; value >> 3; value >>= 3) length += 3;
    for (; value; value >>= 1) length++;
    return length;
}
