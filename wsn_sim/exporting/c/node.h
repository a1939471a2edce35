/* A sensor node's firmware, as wsn-sim simulated it. Written by `wsn-sim export`; see README.md. */
#ifndef WSN_NODE_H
#define WSN_NODE_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* The most that any node of this network needs. 0 leaves out the code that would use it. */
{% for name, value in sizes.items() %}
#define WSN_{{ name }} {{ value }}
{% endfor %}

#define WSN_PORT {{ port }} /* send on this LoRaWAN port, by which the server knows the design */
#define WSN_MISSING (-INT32_C(2147483647) - 1) /* in place of a reading that could not be taken */

typedef struct wsn_design wsn_design;
typedef struct wsn_state wsn_state;

/* In the order of export.json's nodes. Name one by itself, and the linker can drop the others' tables. */
extern const wsn_design *const wsn_designs[];
{% for node in nodes %}
extern const wsn_design wsn_design_{{ loop.index0 }}; /* {{ node.name | inert }} reads {{ node.channels | map(attribute="name") | map("inert") | join(", ") }} */
{% endfor %}

void wsn_init(wsn_state *state, const wsn_design *design);

/* Once an epoch. Returns the bytes to send, or 0 to stay silent. */
size_t wsn_step(wsn_state *state, const int32_t *readings, uint8_t payload[WSN_MAX_PAYLOAD]);

/* After wsn_step, until it returns 0: the further frames of a batch that was too long for one. */
size_t wsn_more(wsn_state *state, uint8_t payload[WSN_MAX_PAYLOAD]);

{% include "layout.h" %}


#ifdef __cplusplus
}
#endif
#endif
