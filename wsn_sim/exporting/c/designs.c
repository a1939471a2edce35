/* The constant tables of this network's nodes. Written by `wsn-sim export`: change the scenario, not this. */
#include "wsn_node.h"

{% for definition in definitions %}
{{ definition }}

{% endfor %}
{% for node in nodes %}
/* {{ node.name | inert }} */
const wsn_design wsn_design_{{ loop.index0 }} = {{ designs[loop.index0] }};

{% endfor %}
const wsn_design *const wsn_designs[] = {
{% for node in nodes %}
    &wsn_design_{{ loop.index0 }},
{% endfor %}
};
