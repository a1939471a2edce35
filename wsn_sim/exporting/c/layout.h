/* ---- The rest is for wsn_node.c and wsn_designs.c alone. ---- */

/* An AVR copies constants to RAM unless they are marked so, which its compiler allows with -std=gnu99. */
#if defined(__FLASH) && !defined(__STRICT_ANSI__) && !defined(__cplusplus)
#define WSN_ROM const __flash
#else
#define WSN_ROM const
#endif

typedef uint8_t wsn_flag;

/* A scheme turns one sample into a message, and returns its bits, WSN_SILENT or WSN_HEARTBEAT. */
typedef int wsn_scheme(wsn_state *state, WSN_ROM void *tables, const int32_t *readings, uint8_t *message);
#define WSN_SILENT (-1)
#define WSN_HEARTBEAT (-2)
wsn_scheme wsn_raw, wsn_on_change, wsn_triggered, wsn_codebook, wsn_gate, wsn_weighted, wsn_budgeted;
wsn_scheme wsn_snapshots, wsn_stretches;

struct wsn_design {
    wsn_scheme *scheme;    /* NULL for a node that is off */
    WSN_ROM void *tables;  /* of the scheme's own type */
    int32_t every;         /* it samples in one epoch of this many, */
    int32_t first_sample;  /* starting with this one */
    int16_t turn;          /* the first epoch in which it sends its batch */
    int16_t frame_bytes;   /* at most */
    int16_t usual_bits;    /* of a message, where records state their lengths. Otherwise -1 */
    uint8_t header_bytes;
    uint8_t tag_bits;
    wsn_flag is_counted;   /* LoRaWAN's frame counter does the work of tags */
};

/* ---- Readings as symbols, for chains and fields ---- */

typedef struct {
    WSN_ROM int32_t *thresholds; /* the least reading of each symbol but the first. NULL: it is the symbol */
    int32_t symbols;
    int32_t first_row;           /* of a table with a row for a missing reading, and then each symbol */
    int32_t stand_in;            /* the symbol for a missing reading, where a message has no code for one */
    uint8_t raw_bits;
} wsn_slot;

typedef struct {
    WSN_ROM wsn_slot *slots;
    int16_t count;
} wsn_sensor;

typedef struct {
    int32_t threshold;
    int32_t heartbeat_epochs;
    int32_t repeats;
    int32_t earned; /* credit an epoch */
    int32_t doubling_debt;
} wsn_pacing;

typedef struct {
    int32_t credit;
    uint32_t silent_epochs;
    int32_t repeats_left;
} wsn_pacer;

typedef struct {
    wsn_sensor sensor;
    wsn_pacing pacing;
} wsn_on_change_tables;

#if WSN_ON_CHANGE_SLOTS
typedef struct {
    wsn_pacer pacer;
    int32_t sent[WSN_ON_CHANGE_SLOTS];
} wsn_on_change_memory;
#endif

typedef struct {
    WSN_ROM int32_t *weights; /* [states] */
    int32_t lowest;           /* where its first cell starts */
    int32_t step;
} wsn_axis;

typedef struct {
    WSN_ROM int32_t *logs; /* [codes][states] */
    int16_t slot;
    uint8_t lag;           /* 0 for the latest reading, 1 for the one before */
    uint8_t bits;
} wsn_listed;

typedef struct {
    wsn_sensor sensor;
    wsn_pacing pacing;
    WSN_ROM int32_t *logs;     /* [rows][states]: each reading's log-likelihood */
    WSN_ROM uint16_t *codes;   /* [rows]: and how a message lists it */
    WSN_ROM int32_t *start;    /* [states]; the chain leaves x with chance leave[x], and lands by land */
    WSN_ROM int32_t *leave;
    WSN_ROM int32_t *land;
    WSN_ROM int32_t *expected; /* [states][states]: mean log-likelihoods. NULL if readings are listed */
    WSN_ROM int32_t *centre;   /* [states]: log belief at the first cell of every axis */
    WSN_ROM int32_t *leases;   /* [states]: the epochs for which evidence that favours each is held */
    WSN_ROM wsn_axis *axes;
    WSN_ROM wsn_listed *listed;
    int16_t states;
    int16_t axis_count;
    int16_t listed_count;
    uint8_t cell_bits;
} wsn_triggered_tables;

#if WSN_TRIGGERED_STATES
typedef struct {
    wsn_pacer pacer;
    int32_t knows[WSN_TRIGGERED_STATES];
    int32_t given[WSN_TRIGGERED_STATES];
    int32_t held[WSN_TRIGGERED_STATES];      /* as likelihoods */
    uint32_t lease;                          /* the silent epochs in which they count */
    int32_t recent[2][WSN_TRIGGERED_SLOTS];  /* the latest symbols, and those before */
    uint16_t codes[2 * WSN_TRIGGERED_SLOTS]; /* that the last message listed */
    wsn_flag has_sent;
} wsn_triggered_memory;
#endif

/* A depth is -log2 of a chance. These are in multiples of 2^(shift - 16). */
typedef struct {
    wsn_sensor sensor;
    WSN_ROM uint16_t *depths; /* [rows][states]: of each reading, with no row for a missing one */
    WSN_ROM int32_t *offsets; /* [slots]: the row of each slot's first symbol */
    WSN_ROM uint16_t *prior;  /* [states] */
    int16_t states;
    uint8_t shift;
} wsn_posterior_tables;

typedef struct {
    WSN_ROM wsn_posterior_tables *posterior;
    WSN_ROM uint16_t *costs; /* [cells][states] */
    int16_t cells;
    uint8_t bits;
} wsn_codebook_tables;

typedef struct {
    wsn_scheme *inner; /* which makes the messages that pass */
    WSN_ROM void *inner_tables;
    WSN_ROM wsn_posterior_tables *posterior;
    WSN_ROM int32_t *quiet_depths; /* [states]: of the posterior that silence stands for */
    WSN_ROM int32_t *thresholds;   /* [levels] */
    WSN_ROM int32_t *tie_shares;   /* [levels] */
    int32_t earned;                /* credit a sample */
    int32_t heartbeat_epochs;      /* 0 for none */
    int32_t heartbeat_turn;
    int32_t number;                /* of the node */
} wsn_gate_tables;

typedef struct {
    wsn_sensor sensor;
    WSN_ROM int16_t *weights; /* [rows][rank]: of each reading, with no row for a missing one */
    WSN_ROM int32_t *offsets; /* [slots]: the row of each slot's first symbol */
    WSN_ROM int32_t *starts;  /* [rank]: a sum's point is (sum - start) * gain >> shift, from 0 to top */
    WSN_ROM int32_t *gains;
    WSN_ROM uint8_t *shifts;
    uint16_t top;
    int16_t rank;
} wsn_projection_tables;

typedef struct {
    WSN_ROM wsn_projection_tables *projection;
    WSN_ROM uint8_t *next_states; /* [states][2]: after an even level, and after an odd one */
    WSN_ROM uint8_t *sources;     /* [states][2]: where each incoming branch starts, */
    WSN_ROM uint8_t *subsets;     /* and the levels that it allows */
    WSN_ROM int32_t *starts;      /* [rank + 1]: each component's first level in a set */
    WSN_ROM uint16_t *centres;    /* [rank]: a level that is even */
    WSN_ROM uint16_t *commonest;  /* [rank]: a point */
    WSN_ROM uint16_t *values;     /* [sets][levels] */
    WSN_ROM uint16_t *costs;      /* [sets][levels] */
    WSN_ROM int16_t *run_firsts;  /* [runs + 1]: each run's first component */
    WSN_ROM int32_t *word_starts; /* [runs][states] */
    WSN_ROM uint16_t *words;
    WSN_ROM uint8_t *word_bits;
    int32_t price;                /* the squared steps that a bit is worth */
    int32_t earned;               /* credit a message */
    int16_t max_bits;
    int16_t run_count;
    uint8_t states;
    uint8_t set_count;
} wsn_trellis_tables;

/* ---- Readings within a tolerance ---- */

enum { WSN_MEANS = 4, WSN_SIGNED_INPUTS = WSN_MEANS + 6, WSN_INPUTS = WSN_SIGNED_INPUTS + 2 };
enum { WSN_HIDDEN = 8, WSN_SHAPES = 2, WSN_TERMS = 1 + WSN_SHAPES, WSN_DAY_SLOTS = 12 };
enum { WSN_SURVIVORS = 3, WSN_SIZE_CLASSES = 4, WSN_AGE_CLASSES = 6, WSN_DECISIONS = 7 };

/* Rounds a reading to a whole number of steps, its level. Levels near the centre have the shorter code. */
typedef struct {
    int32_t step;
    int32_t centre;
    uint8_t near_bits;
    uint8_t far_bits;
} wsn_grid;

typedef struct {
    int32_t bound;                   /* the most by which the server may be wrong */
    int32_t largest;                 /* readings are cut to this size */
    wsn_grid fine;                   /* for snapshots */
    wsn_grid coarse;                 /* for paths */
    WSN_ROM int32_t *knees;          /* [inputs]. These four are NULL if the node does not forecast */
    WSN_ROM int16_t *hidden_weights; /* [hidden][inputs] */
    WSN_ROM int16_t *output_weights; /* [terms][hidden] */
    WSN_ROM int16_t *direct_weights; /* [terms][signed inputs] */
    WSN_ROM uint16_t *chances;       /* [size classes][age classes][decisions]. NULL if it never waits */
} wsn_channel;

typedef struct {
    WSN_ROM wsn_channel *channels;
    int16_t count;
    int16_t max_bits;
    int32_t span;             /* the most epochs that one message may tell of */
    int32_t shortest_silence; /* epochs to the first heartbeat */
    int32_t longest_silence;  /* each further one doubles the wait, up to this */
    int32_t patience;         /* epochs without a reading before a channel is called absent */
    int32_t day_epochs;
    int32_t shape_epochs[WSN_SHAPES];
    uint8_t mean_shifts[WSN_MEANS];
    uint8_t counter_bits;
    uint8_t backoff_bits;
    uint8_t length_bits;
    uint8_t repeats;
    wsn_flag forecasts;
    wsn_flag may_be_coarse;
} wsn_tolerance_tables;

/* What the server holds for a channel: a reading, and how it is expected to move. */
typedef struct {
    int32_t reading;
    int8_t terms[WSN_TERMS];
} wsn_forecast;

typedef struct {
    int32_t last;   /* reading */
    int32_t shadow; /* what the server would hold if the node sent on change */
    wsn_forecast held;
    int32_t distances[WSN_MEANS];  /* of the reading from each running mean */
    int32_t roughness;             /* the mean size of a change */
    int32_t slot_change;           /* since this slot of the day began */
    uint16_t missed;               /* epochs since the last reading */
    int8_t profile[WSN_DAY_SLOTS]; /* the mean change in each slot */
} wsn_channel_memory;

#if WSN_PATH_BYTES
/* One way through a channel's tolerances, with the arithmetic coder that has written it so far. */
typedef struct {
    int32_t cost; /* in sixteenths of a bit */
    int32_t level;
    int32_t age;  /* epochs since the last move */
    int16_t position;
    int16_t pending; /* bits that are owed, and depend on the next one */
    uint16_t low;
    uint16_t high;
    int8_t move;
    wsn_flag is_absent;
    uint8_t parent;
} wsn_path;

typedef struct {
    wsn_path heads[WSN_SURVIVORS];
    uint8_t bits[WSN_SURVIVORS][WSN_PATH_BYTES];
} wsn_paths;
#endif

#if WSN_TOLERANCE_CHANNELS
typedef struct {
    int32_t age;        /* epochs since the forecasts were made */
    int32_t promise;    /* the age by which the next message is due */
    int32_t waited;     /* epochs for which the server has been wrong */
    int32_t shadow_age; /* epochs since sending on change would have spoken */
    int32_t phase;      /* epochs into the node's own day */
    int16_t credit;     /* frames saved against sending on change, in tenths */
    uint8_t days;
    uint8_t counter;
    uint8_t backoff;
    uint8_t repeats_left;
    wsn_flag has_read;  /* since the last message */
    wsn_flag shadow_has_read;
    uint8_t shadow_frames; /* so far, up to ten */
    wsn_flag is_brisk;     /* the shadow's last silence was short */
    wsn_channel_memory channels[WSN_TOLERANCE_CHANNELS];
#if WSN_PATH_BYTES
    int32_t recorded;   /* epochs in the paths */
    uint8_t generation; /* which half of the paths is current */
    wsn_paths paths[2][WSN_TOLERANCE_CHANNELS];
#endif
} wsn_tolerance_memory;
#endif

/* ---- A node's RAM ---- */

typedef struct {
    int16_t bits; /* or WSN_SILENT, or WSN_HEARTBEAT */
    uint8_t tag;
    uint8_t message[WSN_MAX_MESSAGE];
} wsn_record;

struct wsn_state {
    const wsn_design *design;
    uint32_t epochs;       /* so far */
    int32_t until_sample;
    int16_t filled;        /* places of the batch */
    int16_t unsent;        /* places, from the oldest, that no frame has taken yet */
    uint8_t tag;           /* of the last message */
    wsn_flag has_sampled;
    union {
        struct {
#if WSN_POSTERIOR_STATES
            int64_t messages; /* of the gate */
#endif
            int32_t bits;     /* of a budget, which may stand behind the gate */
        } credits;
#if WSN_ON_CHANGE_SLOTS
        wsn_on_change_memory on_change;
#endif
#if WSN_TRIGGERED_STATES
        wsn_triggered_memory triggered;
#endif
#if WSN_TOLERANCE_CHANNELS
        wsn_tolerance_memory tolerance;
#endif
    } memory;
    wsn_record batch[WSN_BATCH]; /* oldest first */
};
