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

/* Up to the end of a byte at a time. The rest of that byte is cleared, so that padding is zeros. */
static void put_bits(writer *out, uint32_t value, int width) {
    while (width > 0) {
        int index = out->position >> 3;
        int room = 8 - (out->position & 7);
        int count = width < room ? width : room;
        width -= count;
        out->position += count;
        if (index >= out->bytes) continue;
        unsigned earlier = room == 8 ? 0 : (unsigned)out->data[index] >> room;
        unsigned bits = width < 32 ? (unsigned)(value >> width) & ((1u << count) - 1) : 0;
        out->data[index] = (uint8_t)(earlier << room | bits << (room - count));
    }
}

static void put_bit(writer *out, wsn_flag bit) { put_bits(out, bit, 1); }

static void copy_bits(writer *out, const uint8_t *data, int count) {
    for (; count >= 8; count -= 8) put_bits(out, *data++, 8);
    if (count > 0) put_bits(out, (unsigned)*data >> (8 - count), count);
}

static inline int bit_length(uint32_t value) {
    int length = 0;
    for (; value >> 8; value >>= 8) length += 8;
    for (; value >> 3; value >>= 3) length += 3;
    for (; value; value >>= 1) length++;
    return length;
}
