/* Readings for each node, and the frames that the simulator sent for them. Written by `wsn-sim export`.
 *
 * On a computer:  cc -Ifirmware firmware/wsn_node.c firmware/wsn_designs.c test/wsn_vectors.c && ./a.out
 * On a board:     build with -DWSN_NO_MAIN, and see that wsn_check_N() returns 0 for node N.
 */
#include "wsn_node.h"

/* `frames` has, for each epoch, each frame's length in two bytes and then its bytes; and then two zeros.
 * Returns 0, or the first epoch that differs, counted from 1.
 */
static int32_t check(
    const wsn_design *design, int32_t epochs, int channels, WSN_ROM int32_t *readings, WSN_ROM uint8_t *frames
) {
    static wsn_state state;
    static uint8_t payload[WSN_MAX_PAYLOAD];
    int32_t sample[WSN_MAX_CHANNELS];
    wsn_init(&state, design);
    for (int32_t epoch = 1; epoch <= epochs; epoch++) {
        for (int channel = 0; channel < channels; channel++) sample[channel] = *readings++;
        for (size_t size = wsn_step(&state, sample, payload);; size = wsn_more(&state, payload)) {
            if (size != 256u * frames[0] + frames[1]) return epoch;
            frames += 2;
            if (size == 0) break;
            for (size_t index = 0; index < size; index++) {
                if (payload[index] != *frames++) return epoch;
            }
        }
    }
    return 0;
}

{% for definition in definitions %}
{{ definition }}

{% endfor %}
{% for each in checks %}
int32_t wsn_check_{{ loop.index0 }}(void);
int32_t wsn_check_{{ loop.index0 }}(void) {
    return check(&wsn_design_{{ loop.index0 }}, {{ each.epochs }}, {{ each.channels }}, {{ each.readings }}, {{ each.frames }});
}

{% endfor %}
#ifndef WSN_NO_MAIN
#include <stdio.h>

int main(void) {
    static int32_t (*const checks[WSN_NODES])(void) = {
{% for each in checks %}
        wsn_check_{{ loop.index0 }},
{% endfor %}
    };
    int failed = 0;
    for (int node = 0; node < WSN_NODES; node++) {
        long epoch = checks[node]();
        if (epoch) printf("Node %d differs from the simulator in epoch %ld.\n", node, epoch - 1);
        failed += epoch != 0;
    }
    printf("%d of %d nodes send what the simulator sent.\n", WSN_NODES - failed, WSN_NODES);
    return failed != 0;
}
#endif
