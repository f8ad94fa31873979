/* Records, and the two links that carry them. */

mtype = {DATA, HEARTBEAT, CHALLENGE, RESPONSE, DROP, FINISHED, LAST_FLIGHT};

/* A link has the number of the end that it leads to. */
#define SERVER    0
#define CLIENT    1
#define TO_SERVER SERVER
#define TO_CLIENT CLIENT

#define IN_FLIGHT_MAX (3 + RENEWALS + 3 * (MOVES + REFRESHES) + 4 * FAULTS + COPIES)

typedef Record {
    mtype kind;
    byte address; /* the source of a record to the server, or the destination of one from it */
    byte keys;    /* their generation */
    byte number;  /* which is also a challenge's cookie */
    byte socket;  /* the path id, and so the number space, of a record to the server */
    byte argument /* an answer's cookie; for the checks, the address that a challenge was sent to */
}

chan link[2] = [IN_FLIGHT_MAX] of {mtype, byte, byte, byte, byte, byte};
byte next_number[2];
Record record; /* the one at hand */

byte client_address;
byte reachable = BIT(0);       /* the addresses that lead to the client */
byte socket_at[ADDRESSES] = 1; /* each new socket is a switch, so its id is also their count */

#define quiet  (len(link[TO_SERVER]) + len(link[TO_CLIENT]) == 0)
#define FIELDS \
    record.kind, record.address, record.keys, record.number, record.socket, record.argument

#define take(way) link[way]?FIELDS
#define peek(way) link[way]?<FIELDS>
#define put(way)  link[way]!FIELDS

/* A record that nobody will act on is not put in flight, which saves states. */
#define is_heard(where, what) \
    (has(reachable, where) || (where == COPIER && what == CHALLENGE && may_relay))

inline send(way, what, where, generation, extra)
{
    if
    :: way == TO_SERVER || is_heard(where, what) ->
        assert(len(link[way]) < IN_FLIGHT_MAX && next_number[way] < 30); /* the model's limits */
        link[way]!what, where, generation, next_number[way],
                  (way == TO_SERVER -> socket_at[where] : 0), extra;
        next_number[way]++
    :: else
    fi
}

/* Numbers matter only while a record that bears one is in flight. Starting them again keeps the
 * states finite, although the ends never stop sending. */
inline forget_history()
{
    record.kind = 0;
    record.address = 0;
    record.keys = 0;
    record.number = 0;
    record.socket = 0;
    record.argument = 0;
    if
    :: quiet ->
        for (each : 0 .. 1) {
            next_number[each] = 0;
            window[each] = 0;
            delivered[each] = 0
        }
        for (each : 0 .. ADDRESSES - 1) {
            window_end[each] = 0;
            known[each].cookies = 0;
            known[each].cookies_as_chosen = 0
        }
    :: else
    fi
}

hidden byte each, other; /* loop counters, which no step leaves to the next */
